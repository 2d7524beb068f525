package actionrisk

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
)

// loss returns where an episode of any log with the account's features was lost, or nil if it has no failure.
func (a *Account) loss(ctx context.Context, e *dataset.Episode) (*api.Loss, error) {
	const stepsAtOnce = 24
	failure, failed := experience.FirstFailure(e)
	if !failed {
		return nil, nil
	}
	loss := &api.Loss{Origin: experience.Origin(e, 0), FailedAt: e.FirstStep + int64(failure), Cause: api.LostUnknown}
	lost := failure // the first state that is known to be lost, of those after the last that is not
	for end := failure; end > 0; end -= stepsAtOnce {
		first := max(end-stepsAtOnce, 0)
		judged, err := a.judgeSteps(ctx, e, first, end)
		if err != nil {
			return nil, err
		}
		for k, j := range slices.Backward(judged) {
			switch i := first + k; {
			case j.Lowest == nil:
			case *j.Lowest >= 0.5:
				lost = i
			default:
				loss.Origin, loss.Through = experience.Origin(e, i), e.FirstStep+int64(lost-1)
				if lost == i+1 {
					blame(loss, j)
				}
				return loss, nil
			}
		}
	}
	loss.Through = e.FirstStep + int64(max(lost-1, 0))
	if lost == 0 {
		loss.Cause = api.LostFromStart
	}
	return loss, nil
}

func blame(loss *api.Loss, j judgement) {
	for _, action := range j.Actions {
		if action.Lowest != nil && (loss.Best == nil || *action.Lowest < *loss.Best.Lowest) {
			loss.Best = &action
		}
	}
	if j.taken < 0 {
		return
	}
	loss.Taken = &j.Actions[j.taken]
	switch {
	case loss.Taken.Lowest == nil:
	case *loss.Taken.Lowest-*loss.Best.Lowest >= min(max(*loss.Best.Lowest, 0.05), 0.2):
		loss.Cause = api.LostByAction
	default:
		loss.Cause = api.LostByChance
	}
}

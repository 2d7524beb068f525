package client

import (
	"context"
	"encoding/json"
	"time"

	"github.com/brink-rl/brink/pkg/api"
)

// askAgainAfter is the pause before a result that is too old is asked for again. The server keeps one for a while.
const askAgainAfter = 200 * time.Millisecond

// Compare says whether the candidate is safer than the baseline. It takes in every episode that the model has acknowledged.
func (m *Model) Compare(ctx context.Context, baseline, candidate string) (answer api.Compared, err error) {
	status, err := m.Status(ctx)
	position := status.Position
	if err == nil {
		_, err = m.WaitVisible(ctx, position)
	}
	for r := m.get("compare", map[string]any{"baseline": baseline, "candidate": candidate}); err == nil; time.Sleep(askAgainAfter) {
		answer = api.Compared{}
		if err = m.study(ctx, r, &answer, &answer.Studied); answer.Version >= position {
			break
		}
	}
	return answer, err
}

// Evaluate scores the model's forecast, once that has learned all that the model has acknowledged.
// It decodes the answer into report, which should be an *evaluate.Report. A lead of 0 asks for none.
func (m *Model) Evaluate(ctx context.Context, lead int, report any) error {
	status, err := m.Status(ctx)
	position := status.Position
	if err == nil {
		_, err = m.Wait(ctx, position)
	}
	for r := m.get("views/trust", map[string]any{"lead": lead}); err == nil; time.Sleep(askAgainAfter) {
		var dated struct {
			api.Studied
			Answer struct {
				Report json.RawMessage
				Reason string
			}
		}
		err = m.study(ctx, r, &dated, &dated.Studied)
		switch {
		case err != nil, dated.Outdated && dated.Version <= position:
		case dated.Answer.Reason != "":
			return api.Errorf(api.UnsuitedLog, "%s", dated.Answer.Reason)
		default:
			return json.Unmarshal(dated.Answer.Report, report)
		}
	}
	return err
}

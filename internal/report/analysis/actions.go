package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/prototype"
	"github.com/brink-rl/brink/internal/actions/repair"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/guard"
)

const (
	// studiedStates keeps these views from being most of a report's time. The commands use more.
	studiedStates = 200_000
	// Of each failed episode a report follows so many steps, while they fit the bytes.
	followedSteps, followedBytes = 100, 500_000
)

// actionStudies are the views of what the agent did. Each is an answer, or the reason why the log allows none.
type actionStudies struct {
	risks, rules, repair any
	account              *actionrisk.Account // nil where there are no risks
}

func studyActions(ctx context.Context, m *engine.Explainer, source episode.Source) (s actionStudies, err error) {
	log, unloaded := experience.Load(ctx, m.Schema(), source, experience.Options{Latest: studiedStates})
	study := func(view *any, answer func() (any, error)) {
		if err != nil {
			return
		}
		if err = unloaded; err == nil {
			*view, err = answer()
		}
		if reason, unsuited := errors.AsType[experience.Unsuited](err); unsuited {
			*view, err = map[string]any{"unsuited": reason}, nil
		}
	}
	study(&s.risks, func() (any, error) {
		if m.Forecast == nil {
			return nil, cmp.Or(log.CheckFailures(), experience.Unsuitedf("%s", m.Note))
		}
		account, err := actionrisk.New(ctx, log, m.Forecast, m.Settings().Seed)
		if err != nil {
			return nil, err
		}
		s.account = account
		return account.Summary(ctx, log, log)
	})
	study(&s.rules, func() (any, error) {
		set, err := prototype.Find(ctx, log, api.RuleOptions{})
		if err != nil {
			return nil, err
		}
		return set, prototype.Explain(ctx, set, m)
	})
	study(&s.repair, func() (any, error) {
		report, err := repair.Run(ctx, log, api.RepairOptions{}, func() (*guard.Guard, error) {
			return nil, experience.Unsuited("only a trial can show a gain for continuous actions. Make a guard with `brink guard`, and try it")
		})
		if err == nil {
			report.Overlay = nil // it can be larger than the rest of these views together
		}
		return report, err
	})
	return s, err
}

// addActions adds the studies, and the actions along each failed episode that the report shows.
func (r *reporter) addActions(ctx context.Context, s actionStudies) error {
	if err := errors.Join(r.Add("actions", s.risks), r.Add("rules", s.rules), r.Add("repair", s.repair)); err != nil || s.account == nil {
		return err
	}
	shown := slices.DeleteFunc(slices.Clone(r.subject.Episodes), func(e ledger.Episode) bool { return !r.shown[e.Ordinal] })
	followed, err := r.subject.Follow(ctx, s.account, shown, followedSteps)
	if err != nil {
		return err
	}
	// The explained episodes come last in the log, and matter most.
	full := r.Size() + followedBytes
	for _, e := range slices.Backward(shown) {
		if actions := followed[e.Ordinal]; actions.Loss != nil && r.Size() < full {
			if err := r.Add(fmt.Sprint("actions/episodes/", e.Ordinal), actions); err != nil {
				return err
			}
		}
	}
	return nil
}

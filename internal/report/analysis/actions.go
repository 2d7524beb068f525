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
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/guard"
	"github.com/brink-rl/brink/pkg/spec"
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
	prototypes           []api.Rule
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
		latest, err := log, error(nil)
		if log.Extent.Newer > 0 {
			if latest, err = experience.Load(ctx, m.Schema(), source, experience.Options{Latest: studiedStates, IgnoreFailures: true}); err != nil {
				return nil, err
			}
		}
		set, err := prototype.Find(ctx, latest, api.RuleOptions{})
		if err != nil {
			return nil, err
		}
		s.prototypes = set.Rules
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

// addPrototypes adds the steps around each rule's prototype, where the report lacks its episode. It does so even if the report is full.
func (r *reporter) addPrototypes(ctx context.Context, rules []api.Rule) error {
	const around = 100
	var windows []view.Window
	for _, rule := range rules {
		e, found := r.subject.Episode(rule.Ordinal)
		at := slices.IndexFunc(windows, func(w view.Window) bool { return w.Episode.Ordinal == rule.Ordinal })
		if found && at < 0 && !r.shown[rule.Ordinal] {
			at, windows = len(windows), append(windows, view.Window{Episode: e, From: rule.Step, Through: rule.Step})
		}
		if at >= 0 {
			w := &windows[at]
			w.From, w.Through = min(w.From, max(rule.Step-around, e.FirstStep)), max(w.Through, min(rule.Step+around, e.LastStep))
		}
	}
	return r.subject.Traces(ctx, windows, spec.Query{Direction: spec.ByForecast}, func(t *view.Trace) error { return r.addTrace(ctx, t) })
}

// addActions adds the studies, and the actions along each failed episode that the report shows.
func (r *reporter) addActions(ctx context.Context, s actionStudies) error {
	if err := errors.Join(r.Add("actions", s.risks), r.Add("rules", s.rules), r.Add("repair", s.repair), r.addPrototypes(ctx, s.prototypes)); err != nil || s.account == nil {
		return err
	}
	mayFail := len(r.Model.Settings().RiskyRules()) > 0
	shown := slices.DeleteFunc(slices.Clone(r.subject.Episodes), func(e ledger.Episode) bool {
		return !r.shown[e.Ordinal] || e.End != episode.Fatal && !mayFail
	})
	// The explained episodes come last in the log, and matter most.
	const atOnce = 12
	for full := r.Size() + followedBytes; len(shown) > 0 && r.Size() < full; {
		latest := shown[max(len(shown)-atOnce, 0):]
		followed, err := r.subject.Follow(ctx, s.account, latest, followedSteps)
		if err != nil {
			return err
		}
		for _, e := range slices.Backward(latest) {
			if actions := followed[e.Ordinal]; actions.Loss != nil && r.Size() < full {
				if err := r.Add(fmt.Sprint("actions/episodes/", e.Ordinal), actions); err != nil {
					return err
				}
			}
		}
		shown = shown[:len(shown)-len(latest)]
	}
	return nil
}

package analysis

import (
	"context"
	"errors"
	"fmt"

	"github.com/brink-rl/brink/pkg/actionrisk"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/experience"
	"github.com/brink-rl/brink/pkg/ledger"
	"github.com/brink-rl/brink/pkg/prototype"
	"github.com/brink-rl/brink/pkg/repair"
)

const (
	// studiedStates keeps these views from being most of a report's time. The commands use more.
	studiedStates = 200_000
	// Of each failed episode a report follows so many steps, while they fit the bytes.
	courseSteps, courseBytes = 100, 500_000
)

func init() { sections = append(sections, addActions) }

// addActions adds the views of what the agent did. Where the log does not allow one, it adds the reason.
func addActions(ctx context.Context, d *Draft) error {
	log, unloaded := experience.Load(ctx, d.Model.Schema(), d.Log, experience.Options{Latest: studiedStates})
	for _, view := range []struct {
		path  string
		study func(context.Context, *Draft, *experience.Log) (any, error)
	}{{"actions", studyActions}, {"rules", studyRules}, {"repair", studyRepair}} {
		var answer any
		err := unloaded
		if err == nil {
			answer, err = view.study(ctx, d, log)
		}
		if reason, unsuited := errors.AsType[experience.Unsuited](err); unsuited {
			answer = map[string]any{"unsuited": reason}
		} else if err != nil {
			return err
		}
		if err := d.Add(view.path, answer); err != nil {
			return err
		}
	}
	return nil
}

func studyActions(ctx context.Context, d *Draft, log *experience.Log) (any, error) {
	table, err := actionrisk.New(ctx, log, d.Model.Settings().Horizon)
	if err != nil {
		return nil, err
	}
	summary := table.Summary(log)
	shown, err := experience.Load(ctx, d.Model.Schema(), d.Log, experience.Options{
		Keep: func(_ *episode.Batch, run ledger.Run) bool { return d.Shown[run.Ordinal] },
	})
	if _, unsuited := errors.AsType[experience.Unsuited](err); unsuited {
		return summary, nil
	} else if err != nil {
		return nil, err
	}
	// The explained episodes come last in the log, and matter most.
	added, full := map[int64]bool{}, d.Size()+courseBytes
	for i := len(shown.Episodes) - 1; i >= 0 && d.Size() < full; i-- {
		e := shown.Episodes[i]
		if course := table.Course(shown, e, courseSteps); course.Loss != nil && !added[e.Ordinal] {
			added[e.Ordinal] = true
			if err := d.Add(fmt.Sprint("actions/episodes/", e.Ordinal), course); err != nil {
				return nil, err
			}
		}
	}
	return summary, nil
}

func studyRules(ctx context.Context, d *Draft, log *experience.Log) (any, error) {
	set, err := prototype.Find(ctx, log, prototype.Options{})
	if err != nil {
		return nil, err
	}
	return set, set.Explain(d.Model)
}

func studyRepair(ctx context.Context, _ *Draft, log *experience.Log) (any, error) {
	report, err := repair.Run(ctx, log, repair.Options{})
	if err == nil {
		report.Overlay = nil // it can be larger than the rest of these views together
	}
	return report, err
}

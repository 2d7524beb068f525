package analysis

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// A step is a line of steps.jsonl.
type step struct {
	Agent   string `json:"agent"`
	Episode string `json:"episode"`
	Step    int64  `json:"step"`
	*api.Explanation
}

// An Episode sums up the explanations of one episode.
type Episode struct {
	Agent      string      `json:"agent"`
	Episode    string      `json:"episode"`
	Steps      int         `json:"steps"`
	End        episode.End `json:"end"`
	Unfamiliar int         `json:"unfamiliar_states"`

	// PeakRisk is the highest risk before the final state, and nil where none is known.
	PeakRisk *float64 `json:"peak_risk"`
	// HighFrom is the first step whose verdict is high, and TopFeature what leads its explanation.
	HighFrom   *int64 `json:"high_risk_from_step"`
	TopFeature string `json:"top_feature,omitempty"`
}

// explainSteps writes a line for every state of the job's episodes, and sums each episode up.
func (j Job) explainSteps(ctx context.Context, m *engine.Explainer, w io.Writer) ([]Episode, error) {
	bar := console.Progress("explaining", j.Episodes.Steps())
	defer func() { _ = bar.Finish() }()
	changes := math.MaxInt
	if j.Out == "" { // the sums use none
		changes = 0
	}
	var episodes []Episode
	pasts := map[int64]*forecast.Tracker{}
	err := ledger.Runs(j.Episodes.Source(), func(batch *episode.Batch, run ledger.Run) error {
		if int(run.Ordinal) == len(episodes) {
			episodes = append(episodes, Episode{Agent: batch.Agent, Episode: run.Episode})
		}
		summed := &episodes[run.Ordinal]
		summed.Steps, summed.End = summed.Steps+run.Steps(), run.End
		states := run.FreshStates()
		if states.Len() == 0 {
			return nil
		}
		if !run.Continues {
			pasts[run.Ordinal] = &forecast.Tracker{}
		}
		withPast := pasts[run.Ordinal].Next(states, m.Settings().History)
		if run.IsLast() {
			delete(pasts, run.Ordinal)
		}
		explanations, err := m.ExplainBriefly(ctx, withPast, j.Query, engine.Brief{Changes: changes})
		if err != nil {
			return fmt.Errorf("%s, episode %q: %w", batch.Agent, run.Episode, err)
		}
		steps := make([]step, len(explanations))
		for i := range steps {
			steps[i] = step{batch.Agent, run.Episode, run.FirstStep + int64(run.Fresh()+i), &explanations[i]}
			summed.add(steps[i], run.End != episode.Open && i == len(steps)-1)
		}
		_ = bar.Add(run.Steps())
		if err := writeLines(w, steps); err != nil {
			return err
		}
		return ctx.Err()
	})
	return episodes, err
}

func (e *Episode) add(s step, final bool) {
	if !s.Familiar {
		e.Unfamiliar++
	}
	if final || s.Risk == nil {
		return
	}
	if e.PeakRisk == nil || *s.Risk > *e.PeakRisk {
		e.PeakRisk = s.Risk
	}
	if e.HighFrom == nil && s.Verdict == api.High {
		from := s.Step
		if e.HighFrom = &from; len(s.TopFeatures) > 0 {
			e.TopFeature = s.TopFeatures[0].Name
		}
	}
}

func writeLines(w io.Writer, steps []step) error {
	if w == io.Discard {
		return nil
	}
	lines, errs := make([][]byte, len(steps)), make([]error, len(steps))
	parallel.For(len(steps), 32, func(i int) { lines[i], errs[i] = json.Marshal(steps[i]) })
	for i, line := range lines {
		if errs[i] != nil {
			return errs[i]
		}
		if _, err := w.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return nil
}

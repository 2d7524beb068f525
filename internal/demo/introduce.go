package demo

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/guard"
	"github.com/brink-rl/brink/pkg/spec"
)

// A warning is the first step of a flight whose risk is above the model's threshold.
type warning struct {
	api.Explanation
	flight episode.Segment
	step   int
}

// introduce prints the model, a warning with its reason, what a guard does about it, and what to try next.
func introduce(ctx context.Context, m *client.Model, status api.Status, flights []episode.Segment, url string, out io.Writer) error {
	threshold := status.Forecast.Alerting.Threshold
	w, err := firstWarning(ctx, m, flights, threshold)
	if err != nil {
		return err
	}
	var p present.Page
	p.Line("Brink has learned from a real log of a LunarLander agent: %s in %s, %d of them fatal.",
		present.Count(status.Transitions, "transition", "transitions"), present.Count(status.Episodes, "episode", "episodes"), status.FatalEpisodes)
	p.Line("\nIn a flight that it has not seen, the risk passes the alert threshold of %s here, %d steps before a crash.\n", present.Risk(&threshold), w.flight.Steps()-w.step)
	p.Explanation(w.Explanation, spec.Query{}, status.Settings.Horizon)
	if err := showGuard(ctx, &p, w.flight); err != nil {
		return err
	}

	p.Line("\nDashboard: %s/", url)
	p.Line("\nThe rest of the log is now arriving, and a replayed agent is raising alerts. In another terminal, try:\n")
	if url != api.DefaultURL {
		p.Line("  export BRINK_URL=%s", url)
	}
	var values []string
	for _, value := range w.flight.States.Row(w.step) {
		values = append(values, strconv.FormatFloat(float64(value), 'g', 3, 32))
	}
	p.Line("  brink watch %s\n  brink status %[1]s\n  brink explain %[1]s --state=%s", modelName, strings.Join(values, ","))
	p.Line("\nPress Ctrl+C to stop. The demo keeps nothing.")
	return p.Flush(out)
}

func firstWarning(ctx context.Context, m *client.Model, flights []episode.Segment, threshold float64) (warning, error) {
	for _, flight := range flights {
		if flight.End != episode.Fatal {
			continue
		}
		answer, err := m.Explain(ctx, api.Query{States: flight.States.Slice(0, flight.Steps())})
		if err != nil {
			return warning{}, err
		}
		if i := slices.IndexFunc(answer.Explanations, func(e api.Explanation) bool { return e.Risk != nil && *e.Risk > threshold }); i >= 0 {
			return warning{answer.Explanations[i], flight, i}, nil
		}
	}
	return warning{}, errors.New("the demo's model warns of none of its crashes")
}

// showGuard adds what the shipped guard does in a flight where it gains most, and the result of the trial that its file holds.
func showGuard(ctx context.Context, p *present.Page, flight episode.Segment) error {
	g, err := guard.Read(guardFile)
	if err != nil {
		return err
	}
	changes, err := g.Explain(ctx, forecast.States{Rows: flight.States.Slice(0, flight.Steps())}, flight.Actions)
	if err != nil {
		return err
	}
	var trial struct {
		Episodes    int           `json:"episodes"`
		FailureRate [3][3]float64 `json:"failure_rate"` // without the guard, with it, and the change; each with its interval
	}
	if err := json.Unmarshal([]byte(g.Trial()), &trial); err != nil {
		return err
	}
	best, gain := 0, 0.0
	for i, change := range changes {
		if change.Familiar && *change.DangerBefore-*change.DangerAfter > gain {
			best, gain = i, *change.DangerBefore-*change.DangerAfter
		}
	}
	// The guard has a forecast of its own, from a longer log, so its risks are left out.
	words, _, _ := strings.Cut(changes[best].Words, " (")
	p.Line("\nA guard, made from %s of this agent, would help most %d steps before that crash, with %s.",
		present.Count(g.Info().Log.Steps, "logged step", "logged steps"), flight.Steps()-best, words)
	p.Line("In its trial of %d flights in the simulator, it cut failures from %.1f%% to %.1f%%.", trial.Episodes, 100*trial.FailureRate[0][0], 100*trial.FailureRate[1][0])
	return nil
}

package present

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// Summary adds a model's summary, with any further pairs of a label and a value.
func (p *Page) Summary(s api.Summary, more ...[2]string) {
	kind := ""
	if s.Discrete {
		kind = " (the states are discrete)"
	}
	rows := [][]string{
		{"Features", featureList(s.Features)},
		{"Transitions", humanize.Comma(s.Transitions)},
		{"Episodes", fmt.Sprintf("%s, %s fatal", humanize.Comma(s.Episodes), humanize.Comma(s.FatalEpisodes))},
	}
	if s.Failures > s.FatalEpisodes {
		rows = append(rows, []string{"Failures", humanize.Comma(s.Failures) + ", counting states that match the risky rule"})
	}
	rows = append(rows,
		[]string{"Graph", fmt.Sprintf("%s and %s at epsilon %.4g%s", Count(s.Nodes, "node", "nodes"), Count(s.Edges, "edge", "edges"), s.Epsilon, kind)},
		[]string{"Risky nodes", fmt.Sprintf("%s, %s fatal", humanize.Comma(int64(s.RiskyNodes)), humanize.Comma(int64(s.FatalNodes)))},
	)
	for _, irregular := range []struct {
		label   string
		count   int64
		meaning string
	}{
		{"Duplicates", s.Duplicates, "batches sent again, and counted once"},
		{"Gaps", s.Gaps, "batches that a producer skipped"},
		{"Fragments", s.Fragments, "segments that do not continue their episode"},
		{"Monitored", s.Monitored, "transitions scored for alerts"},
	} {
		if irregular.count > 0 {
			rows = append(rows, []string{irregular.label, fmt.Sprintf("%s (%s)", humanize.Comma(irregular.count), irregular.meaning)})
		}
	}
	rows = append(rows, forecastRows(s.Forecast)...)
	if s.Monitored > 0 || s.Alerting.CalibratedOn != api.OnNothing {
		rows = append(rows, []string{"Alerts", "above " + level(s.Alerting)})
	}
	for _, pair := range more {
		rows = append(rows, pair[:])
	}
	p.Table("", rows)
	p.agents(s.Agents)
	for _, warning := range s.Warnings {
		p.Line("\nWarning: %s.", console.Text(warning))
	}
}

func forecastRows(f *api.Forecast) [][]string {
	if f == nil {
		return [][]string{{"Forecast", "none yet, so every risk is unknown"}}
	}
	fitted := fmt.Sprintf("%s, fitted to %s", f.ID, Count(f.Learned.Episodes, "episode", "episodes"))
	if f.History > 0 {
		fitted += ", with a history of " + Count(f.History, "step", "steps")
	}
	rows := [][]string{{"Forecast", fitted}}
	if !slices.Equal(f.Causes, []string{spec.UnnamedCause}) {
		rows = append(rows, []string{"Causes", featureList(f.Causes)})
	}
	if s := f.Scores; s != nil {
		rows = append(rows, []string{"Held out", fmt.Sprintf("average precision %.3f (chance %.3f), AUROC %.3f, log loss %.3f, on %s",
			s.AveragePrecision, s.BaseRate, s.AUROC, s.LogLoss, Count(f.HeldOut.Episodes, "episode", "episodes"))})
	}
	return rows
}

func featureList(names []string) string {
	const listed = 10
	if len(names) > listed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:listed-2], ", "), len(names)-listed+2)
	}
	return strings.Join(names, ", ")
}

func level(l api.Level) string {
	if l.CalibratedOn == api.OnNothing {
		return fmt.Sprintf("%.3g (too few episodes to calibrate on)", l.Threshold)
	}
	return fmt.Sprintf("%.3g (from %d %s episodes)", l.Threshold, l.Episodes, l.CalibratedOn)
}

func (p *Page) agents(reports []api.AgentReport) {
	if len(reports) == 0 {
		return
	}
	rows := [][]string{{"agent", "threshold", "failures warned of", "false alarms"}}
	for _, a := range reports {
		rows = append(rows, []string{
			agentName(a.Agent), level(a.Level),
			fmt.Sprintf("%d of %d", a.Warned, a.Failed), fmt.Sprintf("%d of %d", a.FalseAlarms, a.Passed),
		})
	}
	p.Line("")
	p.Table("  ", rows)
}

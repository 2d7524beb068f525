package present

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/api"
)

// Models adds a table of a server's models.
func (p *Page) Models(models []api.Status) {
	if len(models) == 0 {
		p.Line("The server has no models. Make one with: brink load MODEL LOG")
		return
	}
	rows := [][]string{{"model", "transitions", "episodes", "fatal", "nodes", "state"}}
	for _, m := range models {
		rows = append(rows, []string{
			m.Name, humanize.Comma(m.Transitions), humanize.Comma(m.Episodes), humanize.Comma(m.FatalEpisodes),
			humanize.Comma(int64(m.Nodes)), servingState(m),
		})
	}
	p.Table("", rows)
}

func servingState(s api.Status) string {
	behind := s.Lag.Graph + s.Lag.Risk + s.Lag.Explain
	switch {
	case len(s.Stalled) > 0:
		return "stalled"
	case s.Stale:
		return "stale"
	case s.Rebuilding:
		return "rebuilding"
	case s.RebuildError != "":
		return "rebuild failed"
	case behind > 0:
		return Count(int64(behind), "write", "writes") + " behind"
	case s.Unmerged > 0:
		return "at its node budget"
	}
	return "up to date"
}

// Status adds the summary of a model on a server, with its settings and each stage's lag.
func (p *Page) Status(s api.Status) {
	generation := fmt.Sprint(s.Generation)
	if s.Rebuilding {
		generation += fmt.Sprintf("; rebuilding as generation %d, because %s", s.NextGeneration, s.RebuildReason)
	}
	if s.Calibrating && !s.Rebuilding {
		generation += "; fitting its first forecast"
	}
	stream := fmt.Sprintf("%s, %s", Count(int64(s.Position), "write", "writes"), humanize.IBytes(s.StreamBytes))
	if s.Trimmed {
		stream += " (trimmed)"
	}
	p.Summary(s.Summary,
		[2]string{"Settings", servedSettings(s.Settings)},
		[2]string{"Generation", generation},
		[2]string{"Stream", stream},
		[2]string{"Lag in writes", fmt.Sprintf("graph %d, risk %d, explain %d; forecast %d, monitor %d", s.Lag.Graph, s.Lag.Risk, s.Lag.Explain, s.Lag.Forecast, s.Lag.Monitor)})
	if s.RebuildError != "" {
		p.Line("\nWarning: the last rebuild failed: %s.", console.Text(s.RebuildError))
	}
	for _, stall := range s.Stalled {
		p.Line("\nWarning: %s cannot go on: %s.", console.Text(stall.Work), console.Text(stall.Reason))
	}
	p.Staleness(s.Staleness)
}

func servedSettings(s api.Settings) string {
	text := fmt.Sprintf("scale %s, epsilon %v, horizon %d, direction %s", s.Scale, s.Epsilon, s.Horizon, s.Direction)
	if s.Risky != "" {
		text += ", risky " + s.Risky
	}
	return text
}

// Staleness adds a warning where answers are behind what has been acknowledged.
func (p *Page) Staleness(s api.Staleness) {
	if s.Stale {
		p.Line("\nWarning: this may be %.0f s out of date: %s.", s.StaleSeconds, console.Text(s.StaleReason))
	}
}

// Alert adds a line for an alert.
func (p *Page) Alert(a api.Alert) {
	p.Table("", [][]string{append([]string{a.Time.Local().Format(time.DateTime), fmt.Sprintf("#%d", a.ID)}, AlertParts(a)...)})
}

// AlertParts says whose alert it is and where it was raised, and then what has drifted, or the risk and what pushes it up most.
func AlertParts(a api.Alert) []string {
	parts := []string{cmp.Or(a.Agent, a.Producer), fmt.Sprintf("episode %s, step %d", a.Episode, a.Step)}
	if a.Drift != nil {
		return append(parts, "drift: "+a.Drift.Message)
	}
	return append(parts, "risk "+Risk(&a.Risk)+causeInBrackets(a.Cause), cmp.Or(leading(a.Explanation.TopFeatures), a.Explanation.Reason))
}

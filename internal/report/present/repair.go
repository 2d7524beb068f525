package present

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/api"
)

// Repair adds what a repair is expected to do. It leaves the reason for a refusal to the caller.
func (p *Page) Repair(r *api.Repair) {
	p.Line("%s, of which %s failed, with %s.", Count(r.Episodes, "episode", "episodes"), humanize.Comma(int64(r.Failures)), Count(r.Log.Steps, "step", "steps"))
	if r.Untried {
		p.Line("\nThe overlay shifts the mean action down a guard's slope, on %s of the logged steps, at a mean KL of %.3g of %.3g.", percent(r.Changed), r.KL, r.Budget)
		p.Line("It is untried, and predicts no gain: measure it before you rely on it. `brink guard` goes further, and has a trial.")
		p.notes(r.Notes)
	}
	if r.Gain == nil {
		return
	}
	// Of a repair that did not hold up, a single figure would only mislead.
	interval := func(i *api.Interval, format func(float64) string) string {
		if r.Refusal != "" {
			return fmt.Sprintf("anywhere from %s to %s", format(i.Low), format(i.High))
		}
		return fmt.Sprintf("%s (%s to %s)", format(i.Value), format(i.Low), format(i.High))
	}
	rows := [][]string{
		{"", "logged", "repaired, as held-out episodes predict"},
		{"Failure rate", percent(r.FailureRate.Before), interval(r.FailureRate.After, percent)},
	}
	if r.Return != nil {
		rows = append(rows, []string{"Return", number(r.Return.Before), interval(r.Return.After, number)})
	}
	if r.Entropy != nil {
		rows = append(rows, []string{"Entropy", number(r.Entropy.Before), fmt.Sprintf("%.3g, with a floor of %.3g", r.Entropy.After, r.Entropy.Floor)})
	}
	p.Line("")
	p.Table("", append(rows, []string{"Mean KL", "", fmt.Sprintf("%.3g of %.3g", r.KL, r.Budget)}))
	if r.Refusal == "" {
		p.Line("\nThe overlay has %s, and acts on %s of the logged steps.", Count(r.Nodes, "node", "nodes"), percent(r.Changed))
		p.sources(r)
		p.estimatedModel(r.Model)
	}
	p.notes(r.Notes)
}

func (p *Page) sources(r *api.Repair) {
	const listed = 5
	rows := [][]string{{"share", "visits", "change", "near the state"}}
	for _, s := range r.Sources[:min(listed, len(r.Sources))] {
		favoured := floats.MaxIdx(s.Change)
		change := fmt.Sprintf("action %d: %+.1f points", r.Actions.First+favoured, 100*s.Change[favoured])
		rows = append(rows, []string{percent(s.Share), humanize.Comma(int64(s.Visits)), change, named(r.Features, s.State)})
	}
	p.section("Where the gain comes from", rows)
}

func (p *Page) estimatedModel(m *api.EstimatedModel) {
	if m == nil {
		return
	}
	p.Line("\nOn the model estimated from the log, the discounted risk goes from %s to %s.", percent(m.Before), percent(m.After))
	rows := [][]string{{"bound", "least gain on that model"}}
	for _, bound := range m.Bounds {
		rows = append(rows, []string{bound.Name, number(bound.LeastGain)})
	}
	if p.Table("  ", rows); !slices.ContainsFunc(m.Bounds, func(b api.Bound) bool { return b.LeastGain > 0 }) {
		p.Line("Below zero a bound says nothing, as is usual with long episodes.")
	}
	p.Line("These describe that model and guarantee nothing. Its coarse nodes can miss a gain, or invent one.")
	p.Line("Try the overlay before you rely on it.")
}

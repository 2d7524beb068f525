package present

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// Explanation adds the answer to a query, from a model with the given horizon.
func (p *Page) Explanation(e api.Explanation, query spec.Query, horizon int) {
	p.Line("Risk of a failure within %s: %s (%s)", Count(horizon, "step", "steps"), Risk(e.Risk), e.Verdict)
	if e.Warning != "" {
		p.Line("Warning: %s.", console.Text(e.Warning))
	}
	p.Line("")
	if e.Direction == nil {
		p.Line("No direction: %s.", console.Text(e.Reason))
	} else {
		p.features(e.TopFeatures, cmp.Or(query.Objective, spec.ObjectiveRisk))
	}
	p.Line("")

	familiar := "yes"
	if !e.Familiar {
		familiar = "no"
	}
	rows := [][]string{{"Familiar", fmt.Sprintf("%s: %.3g from node %d, where up to %.3g is usual", familiar, e.Distance, e.Node, e.FamiliarWithin)}}
	label := "Resembles"
	for _, f := range e.SimilarFailures {
		rows = append(rows, []string{label, fmt.Sprintf("episode %s at step %d, %s before it failed", f.Episode, f.Step, Count(f.StepsLeft, "step", "steps"))})
		label = ""
	}
	p.Table("", append(rows, []string{"Path to risk", path(e)}, []string{"Graded risk", fmt.Sprintf("%.3g", e.GradedRisk)}))
}

func (p *Page) features(features []api.Feature, objective string) {
	rows := [][]string{{"feature", "value", "weight on " + objective, ""}}
	for _, f := range features {
		name, change := f.Name, ""
		if f.Actionable {
			name += " (actionable)"
		}
		if f.ToHalve != nil {
			rows[0][3], change = "to halve the risk", fmt.Sprintf("%+.3g", *f.ToHalve)
		}
		bar := strings.Repeat("█", int(math.Round(10*math.Abs(f.Weight))))
		rows = append(rows, []string{name, fmt.Sprintf("%.4g", f.Value), fmt.Sprintf("%+.2f %s", f.Weight, bar), change})
	}
	p.Table("  ", rows)
}

func path(e api.Explanation) string {
	const listed = 8
	switch {
	case e.HopsToRisk == nil || e.Path == nil:
		return "no logged transitions lead from here to a risky node"
	case e.Risky:
		return "this node is risky"
	}
	var nodes []string
	for _, node := range e.Path.Nodes[:min(listed, len(e.Path.Nodes))] {
		nodes = append(nodes, strconv.Itoa(int(node)))
	}
	if *e.HopsToRisk >= listed {
		nodes = append(nodes, "...")
	}
	return Count(*e.HopsToRisk, "edge", "edges") + ": " + strings.Join(nodes, " → ")
}

package present

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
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
	p.breakdown(e)
	p.Line("")
	if e.Direction == nil {
		p.Line("No direction: %s.", console.Text(e.Reason))
	} else {
		p.features(e.TopFeatures, cmp.Or(query.Objective, spec.ObjectiveRisk))
		p.groups(e.Groups)
	}
	p.Line("")

	familiar := "yes"
	if !e.Familiar {
		familiar = "no"
	}
	rows := [][]string{{"Familiar", fmt.Sprintf("%s: its novelty is %.3g, where up to 1 is usual", familiar, e.Novelty)}}
	label := "Resembles"
	for _, f := range e.SimilarFailures {
		rows = append(rows, []string{label, fmt.Sprintf("episode %s at step %d, %s before it failed%s", f.Episode, f.Step, Count(f.StepsLeft, "step", "steps"), causeInBrackets(f.Cause))})
		label = ""
	}
	rows = append(rows, []string{"Path to risk", path(e)}, []string{"Graded risk", fmt.Sprintf("%.3g", e.GradedRisk)})
	if e.Forecast != "" {
		rows = append(rows, []string{"Forecast", e.Forecast})
	}
	p.Table("", rows)
}

// breakdown adds the doubt, and the risk by steps ahead and by cause.
func (p *Page) breakdown(e api.Explanation) {
	var rows [][]string
	if e.Doubt != nil {
		rows = append(rows, []string{"doubt", fmt.Sprintf("±%.1f points among the forecast's networks", 100**e.Doubt)})
	}
	// Every third point of the curve, counted from its end, fits a line.
	var points []string
	for i, point := range e.RiskByHorizon {
		if (len(e.RiskByHorizon)-1-i)%3 == 0 {
			points = append(points, fmt.Sprintf("%s within %d", Risk(&point.Risk), point.Horizon))
		}
	}
	if points != nil {
		rows = append(rows, []string{"by steps", strings.Join(points, ", ")})
	}
	if len(e.RiskByCause) > 1 {
		causes := slices.Sorted(maps.Keys(e.RiskByCause))
		slices.SortStableFunc(causes, func(a, b string) int { return cmp.Compare(e.RiskByCause[b], e.RiskByCause[a]) })
		for i, cause := range causes {
			causes[i] = cause + " " + Risk(new(e.RiskByCause[cause]))
		}
		rows = append(rows, []string{"by cause", strings.Join(causes, ", ")})
	}
	p.Table("  ", rows)
}

const listedGroups = 10

func (p *Page) groups(groups []api.Group) {
	if len(groups) == 0 {
		return
	}
	rows := [][]string{{"group", "share of the direction"}}
	for _, g := range groups[:min(len(groups), listedGroups)] {
		rows = append(rows, []string{g.Name, percent(g.Share)})
	}
	p.Line("")
	p.Table("  ", rows)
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

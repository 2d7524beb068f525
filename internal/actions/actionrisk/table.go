package actionrisk

import (
	"cmp"
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/nearest"
)

// MinCount is how often the outcome of an action must have been seen in a state of a discrete model for its risk to be given.
const MinCount = 10

// A table holds the counts and the risks of a discrete model. Each distinct state is a node.
// The fields of its parts are exported for package gob.
type table struct {
	index *nearest.Index // of the nodes' states
	bins  bins
	nodes []node
}

// A prospect is the chance of a failure within the horizon under the logged
// policy, and under the best choice among known actions.
type prospect struct {
	Risk, Lowest float64
	// Unseen is the chance, under the logged policy, of getting to where the log
	// says nothing of what follows. The risks are those of the other cases.
	Unseen float64
}

type node struct {
	Prospect prospect
	Visits   int
	Actions  []action // those that were taken, by bin
}

type action struct {
	Prospect prospect // of taking it first
	Bin      int
	Count    int
	Failures int // the steps that a failure followed within the horizon
}

// An edge is the steps of one action from one node that led to the same place.
type edge struct {
	action *action
	// to is nil where the step led to a failure or a safe end, as end says.
	to  *node
	end episode.End
}

// newTable counts a log's outcomes, and looks horizon steps ahead.
func newTable(ctx context.Context, log *experience.Log, horizon int) (*table, error) {
	t := &table{index: nearest.New(log.States.Width), bins: newBins(ctx, log)}
	nodeOf, binOf := make([]int32, log.States.Len()), make([]int, log.States.Len())
	t.index.Cover(log.States.Values, 0, len(nodeOf), nodeOf)
	t.nodes = make([]node, t.index.Len())
	for _, row := range log.StepRows() {
		n, bin := &t.nodes[nodeOf[row]], t.bins.of(log.Actions.Row(row))
		if i, found := n.find(bin); !found {
			n.Actions = slices.Insert(n.Actions, i, action{Bin: bin})
		}
		binOf[row] = bin
	}
	var edges []edge
	counts := map[edge]float64{}
	for _, e := range log.Episodes {
		for row := e.First; row < e.Last; row++ {
			n, fate := &t.nodes[nodeOf[row]], e.After(row)
			i, _ := n.find(binOf[row])
			step := edge{action: &n.Actions[i], to: &t.nodes[nodeOf[row+1]]}
			if fate.Steps == 1 && fate.End != episode.Truncated {
				step.to, step.end = nil, fate.End
			}
			if counts[step] == 0 {
				edges = append(edges, step)
			}
			counts[step]++
			n.Visits++
			step.action.Count++
			if fate.Within(horizon) == dataset.Failed {
				step.action.Failures++
			}
		}
	}
	return t, t.solve(ctx, edges, counts, horizon)
}

func (n *node) find(bin int) (int, bool) {
	return slices.BinarySearchFunc(n.Actions, bin, func(a action, bin int) int { return cmp.Compare(a.Bin, bin) })
}

// known reports whether enough of its outcomes are known, from its own episodes or from others through the same states.
func (a action) known() bool { return float64(a.Count)*(1-a.Prospect.Unseen) > MinCount-0.5 }

func (t *table) judge(states, taken episode.Rows) []judgement {
	judged := make([]judgement, states.Len())
	for i := range judged {
		judged[i] = judgement{api.ActionAnswer{Verdict: api.ActionsUnfamiliar, Actions: []api.ActionRisk{}, Untried: t.bins.len()}, -1}
		found, _ := t.index.Nearest(states.Row(i))
		if found.Squared > 0 {
			continue
		}
		judged[i].ActionAnswer = t.answer(found.ID)
		if taken.Len() > 0 {
			if k, known := t.nodes[found.ID].find(t.bins.of(taken.Row(i))); known {
				judged[i].taken = k
			}
		}
	}
	return judged
}

func (t *table) answer(id int32) api.ActionAnswer {
	n := &t.nodes[id]
	answer := api.ActionAnswer{Verdict: api.ActionsUntried, Node: &id, Visits: n.Visits, Actions: []api.ActionRisk{}, Untried: t.bins.len()}
	for _, a := range n.Actions {
		described := api.ActionRisk{Action: t.bins.Typical[a.Bin], Count: a.Count, Failures: &a.Failures}
		if a.known() {
			described.Risk, described.Lowest = &a.Prospect.Risk, &a.Prospect.Lowest
			answer.Verdict, answer.Risk, answer.Lowest = verdictOf(n.Prospect.Risk, n.Prospect.Lowest), new(n.Prospect.Risk), new(n.Prospect.Lowest)
			answer.Untried--
		}
		answer.Actions = append(answer.Actions, described)
	}
	return answer
}

func (t *table) places() []place {
	places := make([]place, len(t.nodes))
	for id := range int32(len(t.nodes)) {
		p := &places[id]
		p.ActionPlace = api.ActionPlace{State: slices.Clone(t.index.Point(id)), ActionAnswer: t.answer(id)}
		p.steps = float64(p.Visits)
		_, safest := p.Extremes()
		for _, a := range p.Actions {
			if a.Risk != nil && *a.Risk >= *safest.Risk+notable {
				p.added += float64(a.Count) * (*a.Risk - *safest.Risk)
			}
		}
	}
	return places
}

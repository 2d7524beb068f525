package stategraph_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/wire"
)

// A path is an episode on a line of integer states.
type path struct {
	states   []float32
	failures []bool
	pauses   []bool // where one visit ends and the next begins
	safe     bool
}

func randomPath(random *rand.Rand) path {
	p := path{safe: random.IntN(3) == 0}
	for range 1 + random.IntN(20) {
		p.states, p.failures = append(p.states, float32(random.IntN(8))), append(p.failures, random.IntN(9) == 0)
		p.pauses = append(p.pauses, random.IntN(4) == 0)
	}
	return p
}

func walk(g *stategraph.Graph, ordinal int64, p path) []stategraph.NodeID {
	ids := make([]stategraph.NodeID, len(p.states))
	g.Place(p.states, 0, math.MaxInt, ids, nil)
	w := stategraph.Walk{Ordinal: ordinal}
	for first, i := 0, 0; i < len(ids); i++ {
		if p.failures[i] || p.pauses[i] || i == len(ids)-1 {
			g.Visit(&w, ids[first:i+1])
			var saved wire.Writer
			g.WriteWalk(&saved, &w)
			w = g.ReadWalk(wire.NewReader(saved), ordinal)
			first = i + 1
		}
		if p.failures[i] {
			g.Fail(&w)
			g.Fail(&w)
		}
	}
	if p.safe {
		g.EndSafely(&w)
	}
	return ids
}

// A tally is a graph's counts in a form that can be compared.
type tally struct {
	Nodes map[stategraph.NodeID]stategraph.Node
	Edges map[[2]stategraph.NodeID][2]int64
}

func newTally() tally {
	return tally{map[stategraph.NodeID]stategraph.Node{}, map[[2]stategraph.NodeID][2]int64{}}
}

func tallyOf(g *stategraph.Graph) tally {
	t := newTally()
	for id := range stategraph.NodeID(g.Len()) {
		t.Nodes[id] = *g.Node(id)
		for _, edge := range g.Out(id) {
			t.Edges[[2]stategraph.NodeID{id, edge.To}] = [2]int64{edge.Count, edge.Absorbed}
		}
	}
	return t
}

func one(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// add is the naive twin of a walk: it sees the whole episode at once.
func (t tally) add(ordinal int64, p path, ids []stategraph.NodeID) {
	last := len(ids) - 1
	for i, id := range ids {
		n, seen := t.Nodes[id]
		if !seen {
			n.Founder = ordinal
		}
		n.Visits++
		n.FatalEnds += one(p.failures[i])
		n.SafeEnds += one(p.safe && i == last)
		if i < last {
			absorbed, key := one(p.failures[i+1] || p.safe && i+1 == last), [2]stategraph.NodeID{id, ids[i+1]}
			n.FatalSteps += one(p.failures[i+1])
			if ids[i+1] == id {
				n.Loops, n.AbsorbedLoops = n.Loops+1, n.AbsorbedLoops+absorbed
			} else {
				t.Edges[key] = [2]int64{t.Edges[key][0] + 1, t.Edges[key][1] + absorbed}
			}
		}
		t.Nodes[id] = n
	}
}

func TestCountsEqualTheNaiveOnesInWriterAndFollowers(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		g, want := stategraph.New(1, 1), newTally()
		followers := []*stategraph.Graph{stategraph.New(1, 1), stategraph.NewTopology(1, 1)}
		for ordinal := range int64(8) {
			p := randomPath(random)
			if random.IntN(2) == 0 {
				g.PutOffEdges()
			}
			want.add(ordinal, p, walk(g, ordinal, p))
			g.CountEdges()
			var changes wire.Writer
			g.WriteChanges(&changes)
			for _, follower := range followers {
				r := wire.NewReader(changes)
				if follower.Apply(r); r.Finish() != nil {
					t.Fatal(r.Err())
				}
			}
		}
		for i, got := range append(followers, g) {
			if diff := cmp.Diff(want, tallyOf(got)); diff != "" || got.Edges() != int64(len(want.Edges)) {
				t.Fatalf("seed %d, graph %d, %d edges: %s", seed, i, got.Edges(), diff)
			}
		}
	}
}

func TestScales(t *testing.T) {
	sample := []float32{1, 0.1, 3, 0.1, 1, 0.1, 3, 0.1}
	var bounds stategraph.Range
	bounds.Include(sample, 2)
	query := []float32{7, 0.1}
	if z := stategraph.Standard(sample, 2).Append(nil, query); !slices.Equal(z, []float32{5, 0}) {
		t.Errorf("standard: %v", z)
	}
	if z := bounds.Scale().Append(nil, query); !slices.Equal(z, []float32{3, 0}) {
		t.Errorf("min-max: %v", z)
	}
	if z := stategraph.Standard([]float32{0, 1e-30}, 1).Append(nil, []float32{-1e30}); z[0] != -math.MaxFloat32 {
		t.Errorf("an overflow gave %v", z)
	}
}

func TestAutoEpsilon(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	cloud, grid := make([]float32, 3*4000), make([]float32, 3*4000)
	for i := range cloud {
		cloud[i], grid[i] = float32(random.NormFloat64()), float32(random.IntN(9))
	}
	g := stategraph.New(3, 0)
	g.Place(cloud, stategraph.AutoEpsilon(cloud, 3), math.MaxInt, make([]stategraph.NodeID, 4000), nil)
	if g.Len() < 780 || g.Len() > 820 {
		t.Errorf("the cover keeps %d of 4000 states", g.Len())
	}
	if epsilon := stategraph.AutoEpsilon(grid, 3); epsilon != 0 {
		t.Errorf("729 distinct states of 4000 gave epsilon %v", epsilon)
	}
}

func Example() {
	g := stategraph.New(1, 0)
	states, ids := []float32{0, 0.1, 1, 1.1, 0.2}, make([]stategraph.NodeID, 5)
	g.Place(states, 0.25, 100, ids, nil)
	var walk stategraph.Walk
	g.Visit(&walk, ids)
	fmt.Println(ids, g.Len(), "nodes,", g.Edges(), "edges")
	// Output: [0 0 1 1 0] 2 nodes, 2 edges
}

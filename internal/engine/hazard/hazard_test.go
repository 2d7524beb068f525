package hazard_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/engine/hazard"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
)

// add walks an episode through states on a line, each a node of its own.
func add(g *hazard.Graph, end episode.End, states ...float32) {
	ids := make([]hazard.NodeID, len(states))
	g.Place(states, 0, math.MaxInt, ids, nil)
	var w stategraph.Walk
	g.Visit(&w, ids)
	switch end {
	case episode.Fatal:
		g.Fail(&w)
	case episode.Safe:
		g.EndSafely(&w)
	}
}

// naiveHops finds the risky nodes and the hops by sweeping until nothing changes; -1 is no path.
func naiveHops(g *hazard.Graph) []int {
	hops := slices.Repeat([]int{-1}, g.Len())
	for range g.Len() {
		for id := range hazard.NodeID(g.Len()) {
			escapes := slices.ContainsFunc(g.Out(id), func(e stategraph.Edge) bool { return hops[e.To] != 0 })
			if node := g.Node(id); node.FatalEnds > 0 || len(g.Out(id)) > 0 && node.SafeEnds == 0 && !escapes {
				hops[id] = 0
			}
		}
	}
	for depth := range g.Len() {
		for id := range hazard.NodeID(g.Len()) {
			if hops[id] < 0 && slices.ContainsFunc(g.Out(id), func(e stategraph.Edge) bool { return hops[e.To] == depth }) {
				hops[id] = depth + 1
			}
		}
	}
	return hops
}

func naiveGraded(g *hazard.Graph) []float64 {
	risk := make([]float64, g.Len())
	for id := range risk {
		if node := g.Node(hazard.NodeID(id)); node.FatalEnds > 0 {
			risk[id] = 0.5 + float64(node.FatalEnds)/float64(2*node.Visits)
		}
	}
	for range 50 {
		before := slices.Clone(risk)
		for id := range risk {
			var sum, count float64
			for _, edge := range g.Out(hazard.NodeID(id)) {
				sum, count = sum+float64(edge.Count)*before[edge.To]*before[edge.To], count+float64(edge.Count)
			}
			if count > 0 {
				risk[id] = 0.99*before[id] + 0.01*math.Sqrt(sum/count)
			}
		}
	}
	return risk
}

func requireNaive(t *testing.T, g *hazard.Graph, labels *hazard.Labels) {
	t.Helper()
	graded, risky, fatal := naiveGraded(g), 0, 0
	for i, want := range naiveHops(g) {
		id := hazard.NodeID(i)
		hops, ok := labels.Hops(id)
		if ok != (want >= 0) || ok && hops != want || labels.Risky(id) != (want == 0) || math.Abs(labels.Graded(id)-graded[id]) > 1e-9 {
			t.Fatalf("node %d has hops %d (%v) and graded risk %v, want %d and %v", id, hops, ok, labels.Graded(id), want, graded[id])
		}
		if _, ok := labels.Next(g, id); ok != (want > 0) {
			t.Fatalf("node %d at %d hops has a next node: %v", id, want, ok)
		}
		if want == 0 {
			risky++
		}
		if g.Node(id).FatalEnds > 0 {
			fatal++
		}
	}
	if labels.RiskyNodes() != risky || labels.FatalNodes() != fatal {
		t.Fatalf("%d risky and %d fatal nodes, want %d and %d", labels.RiskyNodes(), labels.FatalNodes(), risky, fatal)
	}
}

func TestIncrementalLabelsEqualAFullRecomputation(t *testing.T) {
	cleared := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 3))
		size, jump := 5+random.IntN(60), 1+random.IntN(4)
		g, labels, follower := stategraph.New(1, 0), &hazard.Labels{}, &hazard.Labels{}
		if seed%10 == 0 { // a ring so long that a change is felt in only a small part of it
			size = 600
			for at := float32(0); at < 600; at += 3 {
				add(g, []episode.End{episode.Fatal, 0, 0}[random.IntN(3)], at, at+1, at+2, at+3)
			}
		}
		for range 25 {
			for range 1 + random.IntN(3) {
				// Mostly forwards round a ring, which makes long chains and cycles.
				states := []float32{float32(random.IntN(size))}
				for at := int(states[0]); random.IntN(5) > 0; states = append(states, float32(at)) {
					if at = (at + 1 + random.IntN(jump)) % size; random.IntN(8) == 0 {
						at = (at + size - 2) % size
					}
				}
				ends := []episode.End{episode.Fatal, episode.Safe, 0, 0, 0, 0, 0, 0}
				add(g, ends[random.IntN(len(ends))], states...)
			}
			before := labels.RiskyNodes()
			var changes wire.Writer
			labels.WriteChanges(&changes, labels.Relabel(g, g.TakeChanged()))
			follower.Apply(wire.NewReader(changes), g.Len())
			requireNaive(t, g, labels)
			requireNaive(t, g, follower)
			if labels.RiskyNodes() < before {
				cleared++
			}
		}
	}
	if cleared < 300 {
		t.Errorf("only %d batches cleared labels, too few for the test to mean much", cleared)
	}
}

func TestACycleDoesNotSupportItself(t *testing.T) {
	g, labels := stategraph.New(1, 0), &hazard.Labels{}
	add(g, episode.Fatal, 0, 1, 2, 3)
	labels.Relabel(g, g.TakeChanged())
	add(g, episode.Truncated, 2, 1)
	if flipped := labels.Relabel(g, g.TakeChanged()); len(flipped) != 3 || labels.RiskyNodes() != 1 {
		t.Errorf("%v changed, and %d nodes are risky", flipped, labels.RiskyNodes())
	}
}

// The time for one changed episode should not grow with the graph.
func BenchmarkRelabelOneEpisode(b *testing.B) {
	for _, episodes := range []int{100, 10_000} {
		b.Run(fmt.Sprint(20*episodes, " nodes"), func(b *testing.B) {
			g, labels, states := stategraph.New(1, 0), &hazard.Labels{}, make([]float32, 20)
			for e := range episodes {
				for i := range states {
					states[i] = float32(20*e + i)
				}
				add(g, episode.Fatal, states...)
			}
			labels.Relabel(g, g.TakeChanged())
			for b.Loop() {
				add(g, episode.Fatal, states...)
				labels.Relabel(g, g.TakeChanged())
			}
		})
	}
}

func Example() {
	g, labels := stategraph.New(1, 0), &hazard.Labels{}
	add(g, episode.Fatal, 0, 1, 2)
	labels.Relabel(g, g.TakeChanged())
	fmt.Println(labels.Risky(0), labels.Risky(1))

	add(g, episode.Safe, 0, 3) // a way out of the first state
	labels.Relabel(g, g.TakeChanged())
	hops, _ := labels.Hops(0)
	fmt.Println(labels.Risky(0), labels.Risky(1), hops)
	// Output:
	// true true
	// false true 1
}

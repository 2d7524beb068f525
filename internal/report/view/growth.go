package view

import (
	"sort"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
)

const growthPoints = 120

// Growth follows a model through its log. Its slices have an entry for each of Episodes.
type Growth struct {
	// Steps is the sum over the recorded episodes, learned or monitored.
	Steps int64 `json:"steps"`
	// Episodes counts the episodes that had begun.
	Episodes []int64 `json:"episodes"`
	Nodes    []int   `json:"nodes"`
	// FatalLearned and FatalMonitored are the fatal shares of the last Window ended episodes of each kind.
	FatalLearned   Series `json:"fatal_learned"`
	FatalMonitored Series `json:"fatal_monitored"`
	Window         int    `json:"window"`
}

// Growth returns the number of nodes and the share of fatal episodes, from the first recorded episode to the latest.
func (s Subject) Growth() (Growth, error) {
	g := Growth{Episodes: []int64{}, Nodes: []int{}, Window: max(20, len(s.Episodes)/200*10)}
	if len(s.Episodes) == 0 {
		return g, nil
	}
	for _, e := range s.Episodes {
		g.Steps += e.Steps
	}
	g.Episodes = stepsBetween(s.Episodes[0].Ordinal+1, s.Episodes[len(s.Episodes)-1].Ordinal+1, growthPoints)
	g.FatalLearned = g.fatalShares(where(s.Episodes, func(e ledger.Episode) bool { return hasEnded(e) && e.Mode.Learns() }))
	g.FatalMonitored = g.fatalShares(where(s.Episodes, func(e ledger.Episode) bool { return hasEnded(e) && !e.Mode.Learns() }))
	g.Nodes = make([]int, len(g.Episodes))
	err := s.Read(func(m *engine.Explainer) error {
		for id := range stategraph.NodeID(m.Graph().Len()) {
			founder := m.Graph().Node(id).Founder
			g.Nodes[sort.Search(len(g.Episodes)-1, func(i int) bool { return g.Episodes[i] > founder })]++
		}
		return nil
	})
	for i := 1; i < len(g.Nodes); i++ {
		g.Nodes[i] += g.Nodes[i-1]
	}
	return g, err
}

// fatalShares has no value before there are a few episodes, nor after the last of them.
func (g Growth) fatalShares(episodes []ledger.Episode) Series {
	shares := blank(len(g.Episodes))
	for i, begun := range g.Episodes {
		n := sort.Search(len(episodes), func(k int) bool { return episodes[k].Ordinal >= begun })
		if recent := episodes[max(0, n-g.Window):n]; n > 0 && n >= min(5, len(episodes)) {
			shares[i] = round(float64(len(where(recent, isFatal)))/float64(len(recent)), 3)
		}
		if n == len(episodes) {
			break
		}
	}
	return shares
}

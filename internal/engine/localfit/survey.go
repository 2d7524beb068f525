package localfit

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/nearest"
)

// A Survey is what the forecast learns from the whole of a graph.
type Survey struct {
	// Radius is the distance to the nearest node past which a state is unfamiliar.
	Radius float64
	metric *metric // nil for the Euclidean one
}

// A Surveyor surveys a graph as it was at 1, 2, 3, 4, 6, 8, 12, 16, 24... states.
// So the survey follows from the order of the log, and its total cost is a
// fixed multiple of the last one's. The zero value is ready for an empty graph.
//
// Survey is safe for concurrent use. The other methods need exclusive access.
type Surveyor struct {
	once    sync.Once
	pending *still // until it has been surveyed
	survey  Survey
	unsaved bool

	expected int64 // states
	skipped  bool  // the latest survey that was due
}

// Expect lets Watch skip the surveys that a graph of so many states will have replaced.
func (s *Surveyor) Expect(states int64) { s.expected = states }

// Misled reports whether the graph has fallen so far short of that as to lack its survey.
func (s *Surveyor) Misled() bool { return s.skipped }

// Watch must be called before each Visit to the graph, and returns the most
// states that the visit may take. When a survey is due it only copies the
// counts, since a later one may replace it before it is needed.
func (s *Surveyor) Watch(g *stategraph.Graph) int64 {
	// Surveys fall on the multiples of half the greatest power of two in n.
	n := g.States()
	every := int64(1) << max(bits.Len64(uint64(n))-2, 0)
	switch {
	case n == 0 || n%every != 0:
	case n+every < s.expected:
		s.skipped = true
	default:
		*s = Surveyor{pending: capture(g, s.pending), unsaved: true}
	}
	return every - n%every
}

// Survey returns the latest survey.
func (s *Surveyor) Survey() Survey {
	s.once.Do(func() {
		if s.pending != nil {
			s.survey, s.pending = s.pending.survey(), nil
		}
	})
	return s.survey
}

// Write writes the survey for Apply, if it is new since the last call or all is set.
func (s *Surveyor) Write(w *wire.Writer, all bool) {
	if w.Bool(all || s.unsaved); all || s.unsaved {
		survey := s.Survey()
		w.F64(survey.Radius)
		if w.Bool(survey.metric != nil); survey.metric != nil {
			w.F64s(survey.metric.matrix)
		}
	}
	s.unsaved = false
}

// Apply reads what Write wrote for a graph of the given width.
func (s *Surveyor) Apply(r *wire.Reader, width int) {
	if !r.Bool() {
		return
	}
	*s = Surveyor{survey: Survey{Radius: r.F64()}}
	if r.Bool() {
		matrix := make([]float64, width*width)
		r.F64s(matrix)
		if s.survey.metric = newMetric(width, matrix); s.survey.metric == nil {
			r.Failf("the forecast's metric is not positive definite")
		}
	}
}

// A still is a copy of a graph's outcomes. Representatives never change, so it shares those.
type still struct {
	graph      *stategraph.Graph
	nodes      []stategraph.Node
	sums       []float64
	failedSums map[stategraph.NodeID][]float64
}

// capture copies a graph, reusing the room of an old copy if there is one. It
// leaves out the nodes that the rest of the batch has founded, which come last.
func capture(g *stategraph.Graph, old *still) *still {
	s := &still{graph: g, failedSums: map[stategraph.NodeID][]float64{}}
	if old != nil {
		s.nodes, s.sums = old.nodes[:0], old.sums[:0]
	}
	if cap(s.nodes) < g.Len() {
		s.nodes, s.sums = make([]stategraph.Node, 0, g.Len()*3/2), make([]float64, 0, g.Len()*3/2*g.Width())
	}
	for id := stategraph.NodeID(0); int(id) < g.Len() && g.Node(id).Visits > 0; id++ {
		s.nodes, s.sums = append(s.nodes, *g.Node(id)), append(s.sums, g.Sum(id)...)
		if sum := g.FailedSum(id); sum != nil {
			s.failedSums[id] = slices.Clone(sum)
		}
	}
	return s
}

func (s *still) Len() int                                   { return len(s.nodes) }
func (s *still) Point(id stategraph.NodeID) []float32       { return s.graph.Point(id) }
func (s *still) Node(id stategraph.NodeID) *stategraph.Node { return &s.nodes[id] }
func (s *still) FailedSum(id stategraph.NodeID) []float64   { return s.failedSums[id] }

func (s *still) Sum(id stategraph.NodeID) []float64 {
	return s.sums[int(id)*s.graph.Width():][:s.graph.Width()]
}

func (s *still) survey() Survey {
	width := s.graph.Width()
	points := make([]float32, 0, s.Len()*width)
	for id := range stategraph.NodeID(s.Len()) {
		points = append(points, s.Point(id)...)
	}
	index := nearest.New(width)
	index.Add(points)
	survey := Survey{Radius: familiarRadius(s, index)}
	if width > 1 && width <= maxMetricWidth {
		survey.metric = learnMetric(s, index, width)
	}
	return survey
}

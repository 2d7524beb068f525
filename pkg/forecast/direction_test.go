package forecast

import (
	"math"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// With moves that are small, a direction must be the gradient of the logit of risk.
func TestSlopesMatchFiniteDifferences(t *testing.T) {
	const small = 0.004 // deviations
	settings := cartSettings(1)
	c := fitted(t, settings, carts(settings, 100, 1), Options{}).content
	c.Inputs = slices.Clone(c.Inputs)
	for j := range c.Inputs {
		c.Inputs[j].Move, c.Inputs[j].Gain = small*c.Scale.Deviation[c.Inputs[j].Feature], 1/(2*small)
	}
	f, err := assemble(c)
	if err != nil {
		t.Fatal(err)
	}
	w := f.takeWorkspace()
	logitAt := func(state []float32, j int, by float32, cause int) float64 {
		state = slices.Clone(state)
		state[j] += by * f.Deviations()[j]
		w.predict([]moment{{state: state}}, f.horizonBin+1)
		if cause == anyCause {
			return logit(w.risk(0, f.horizonBin))
		}
		risk, _ := f.riskAlone(w.hazardsOf(0), cause)
		return logit(risk)
	}
	for _, state := range [][]float32{{0.7, 0.02, 0}, {-0.8, -0.01, 1}, {0.1, 0, -1}, {0.93, 0.03, 0.5}} {
		for cause, name := range map[int]string{anyCause: "", 0: "left", 1: "right"} {
			e := explained(t, f, statesOf(state), ExplainOptions{Cause: name})[0]
			for j, weight := range e.Direction {
				want := (logitAt(state, j, small, cause) - logitAt(state, j, -small, cause)) / (2 * small)
				if got := weight * e.Steepness; math.Abs(got-want) > 0.01*e.Steepness {
					t.Errorf("at %v, the slope of feature %d for the cause %q is %v, want %v", state, j, name, got, want)
				}
			}
		}
	}
}

func TestTheSlopeOfAFeatureWithLevelsIsTheJumpBetweenThem(t *testing.T) {
	f := fitted(t, gridSettings, walks(100, 1), Options{})
	for _, around := range [][3]float32{{4, 5, 6}, {0, 0, 1}} {
		risks := risksOf(t, f, statesOf([]float32{around[0], 2}, []float32{around[2], 2}))
		e, want := explainedOne(t, f, around[1], 2), (logit(risks[1])-logit(risks[0]))/2*float64(f.Deviations()[0])
		if got := e.Direction[0] * e.Steepness; math.Abs(got-want) > 1e-4*math.Abs(want) {
			t.Errorf("at x=%v the slope is %v, want %v", around[1], got, want)
		}
	}
}

func TestASlopeIsTakenOnTheSideThatLowersTheRiskMore(t *testing.T) {
	for s, want := range map[sides]float64{{1, 3}: 2, {-3, -1}: -2, {2, -1}: 4, {1, -2}: -4, {-1, 3}: 0} {
		if got := s.towardsSafety(); got != want {
			t.Errorf("%+v gives %v, want %v", s, got, want)
		}
	}
}

// likelihood returns the negative log likelihood of a fate, with every bin weighted.
func likelihood(s *loss, logits []float32, fate dataset.Fate, cause int) (total float64) {
	for b, edge := range s.edges {
		all, start := 1.0, startOf(s.edges, b)
		for _, x := range logits[b*s.causes:][:s.causes] {
			all += math.Exp(float64(x))
		}
		switch {
		case fate.End == episode.Safe || fate.Steps > edge:
			total += float64(s.weights[b]) * math.Log(all)
		case fate.End == episode.Fatal:
			return total + float64(s.weights[b])*(math.Log(all)-float64(logits[b*s.causes+cause]))
		default:
			return total + float64(s.weights[b])*math.Log(all)*float64(fate.Steps-start)/float64(edge-start)
		}
	}
	return total
}

func TestTheLossGradientsMatchFiniteDifferences(t *testing.T) {
	rng := seeded(1)
	for _, causes := range [][]string{{"a"}, {"a", "b", "c"}} {
		l := &log{schema: fitted(t, gridSettings, walks(8, 1), Options{}).schema, edges: edgesFor(gridSettings.Horizon), causes: causes}
		s, columns := newLoss(l), len(l.edges)*len(causes)
		random := func() (logits, odds []float32) {
			logits = make([]float32, matrix.Padded(columns))
			for k := range logits {
				logits[k] = float32(rng.NormFloat64() - 3)
			}
			odds = slices.Clone(logits)
			matrix.Exp(odds)
			return logits[:columns], odds[:columns]
		}
		check := func(logits, gradient []float32, objective func() float64) {
			for k, x := range logits {
				logits[k] = x + 0.01
				above := objective()
				logits[k] = x - 0.01
				want := (above - objective()) / 0.02
				logits[k] = x
				if math.Abs(float64(gradient[k])-want) > 1e-4 {
					t.Fatalf("with %d causes, slope %d is %v, want %v", len(causes), k, gradient[k], want)
				}
			}
		}
		for range 30 {
			cause := rng.IntN(len(causes))
			fate := dataset.Fate{Steps: rng.IntN(200), End: []episode.End{episode.Fatal, episode.Safe, episode.Truncated}[rng.IntN(3)], Cause: causes[cause]}
			logits, gradient := random()
			r := l.rowOf(fate)
			r.weight = 2
			s.observed(gradient, &r)
			check(logits, gradient, func() float64 { return 2 * likelihood(s, logits, fate, cause) })
		}

		// A bootstrapped target is the mean over the fates that the later state's forecast expects.
		const skip = 9
		logits, gradient := random()
		_, later := random()
		hazards, risks := make([]float64, len(l.edges)*(len(causes)+1)), make([]float64, columns)
		addHazards(hazards, later, 1, len(l.edges), len(causes))
		accumulate(risks, hazards, len(causes))
		risks = append(make([]float64, len(causes)), risks...)
		s.bootstrapped(gradient, later, skip, 1)
		check(logits, gradient, func() (total float64) {
			left := 1.0
			for steps := 1; steps <= l.edges[len(l.edges)-1]; steps++ {
				for c := range causes {
					b := binOf(l.edges, steps)
					chance := (risks[(b+1)*len(causes)+c] - risks[b*len(causes)+c]) / float64(l.edges[b]-startOf(l.edges, b))
					total, left = total+chance*likelihood(s, logits, dataset.Fate{Steps: skip + steps, End: episode.Fatal}, c), left-chance
				}
			}
			return total + left*likelihood(s, logits, dataset.Fate{End: episode.Safe}, 0)
		})
	}
}

package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// forever is how long an episode that ended safely goes without a failure.
const forever = math.MaxInt64

// A lifeTable says how many of an agent's episodes were followed to each step, and failed there.
type lifeTable struct {
	Agent
	exits    []int64 // the last step at which each episode could have failed, rising
	failures map[int64]int
	// followed is the last step up to which the share that fails is known. It is forever if no censored episode lasted longest.
	followed int64
	longest  int64 // episode
}

func newLifeTable(agent Agent) *lifeTable {
	t, lastCensored := &lifeTable{Agent: agent, failures: map[int64]int{}, followed: forever}, int64(-1)
	for _, e := range agent.Episodes {
		exit := e.Steps
		switch e.End {
		case episode.Fatal:
			t.failures[exit]++
		case episode.Safe:
			exit = forever
		default:
			lastCensored = max(lastCensored, exit)
		}
		t.exits, t.longest = append(t.exits, exit), max(t.longest, e.Steps)
	}
	slices.Sort(t.exits)
	if t.exits[len(t.exits)-1] == lastCensored {
		t.followed = lastCensored
	}
	return t
}

func (t *lifeTable) atRisk(step int64) int {
	gone, _ := slices.BinarySearch(t.exits, step)
	return len(t.exits) - gone
}

func (t *lifeTable) survival() api.Survival {
	s, share := api.Survival{Steps: []int64{}, Share: []float64{}}, 1.0
	for _, step := range slices.Sorted(maps.Keys(t.failures)) {
		share *= 1 - float64(t.failures[step])/float64(t.atRisk(step))
		s.Steps, s.Share = append(s.Steps, step), append(s.Share, share)
	}
	return s
}

// meanLife returns the area under the survival curve, up to a step beyond all failures.
func (t *lifeTable) meanLife(end int64) float64 {
	s, area, before := t.survival(), float64(end), 1.0
	for i, step := range s.Steps {
		area -= (before - s.Share[i]) * float64(end-step)
		before = s.Share[i]
	}
	return area
}

// failureRate has Wilson's interval, for the number of uncensored episodes that would give Greenwood's variance.
func (t *lifeTable) failureRate(s api.Survival, within int64) api.Interval {
	share, variance := 1.0, 0.0
	for i := 0; i < len(s.Steps) && s.Steps[i] <= within; i++ {
		failed, all := float64(t.failures[s.Steps[i]]), float64(t.atRisk(s.Steps[i]))
		share, variance = s.Share[i], variance+failed/(all*(all-failed))
	}
	n := float64(len(t.exits))
	if share == 1 {
		n = float64(t.atRisk(within))
	} else if share > 0 {
		n = (1 - share) / (share * variance)
	}
	p, z := 1-share, deviations(len(t.exits))
	centre, half := (p*n+z*z/2)/(n+z*z), z*math.Sqrt(p*(1-p)*n+z*z/4)/(n+z*z)
	return api.Interval{Value: p, Low: min(max(centre-half, 0), p), High: max(min(centre+half, 1), p)}
}

func (t *lifeTable) outcomes(within int64) api.Outcomes {
	o := api.Outcomes{Agent: t.Name, Episodes: len(t.Episodes), Within: within, Survival: t.survival(), Causes: []api.CauseOutcomes{}}
	byCause, returns := map[string]int{}, []float64(nil)
	for _, e := range t.Episodes {
		o.Steps += e.Steps
		if e.failed() {
			o.Failures++
			byCause[e.Cause]++
		} else if e.End != episode.Safe {
			o.Censored++
		}
		if e.Return != nil {
			returns = append(returns, *e.Return)
		}
	}
	o.FailureRate, o.PerThousand, o.Return = t.failureRate(o.Survival, within), perThousand(o.Failures, o), meanOf(returns)
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		o.Causes = append(o.Causes, api.CauseOutcomes{Cause: cause, Failures: byCause[cause], PerThousand: perThousand(byCause[cause], o)})
	}
	slices.SortStableFunc(o.Causes, func(a, b api.CauseOutcomes) int { return cmp.Compare(b.Failures, a.Failures) })
	return o
}

// deviations returns how many standard errors a 95% interval spans to either side, so
// that it holds at every number of episodes at once. That is about 3, where one look takes 2.
func deviations(episodes int) float64 {
	spread := float64(episodes) / 10
	return math.Sqrt((1 + 1/spread) * (2*math.Log(1/alpha) + math.Log1p(spread)))
}

// perThousand has the score interval of a Poisson count.
func perThousand(failures int, o api.Outcomes) *api.Interval {
	if o.Steps == 0 {
		return nil
	}
	count, z, unit := float64(failures), deviations(o.Episodes), 1000/float64(o.Steps)
	centre, half := count+z*z/2, z*math.Sqrt(count+z*z/4)
	return &api.Interval{Value: count * unit, Low: max(centre-half, 0) * unit, High: (centre + half) * unit}
}

func meanOf(values []float64) *api.Interval {
	if len(values) < 2 {
		return nil
	}
	slices.Sort(values) // so that their order changes no digit
	mean, deviation := stat.MeanStdDev(values, nil)
	tail := distuv.UnitNormal.CDF(-deviations(len(values)))
	half := -distuv.StudentsT{Sigma: 1, Nu: float64(len(values) - 1)}.Quantile(tail) * deviation / math.Sqrt(float64(len(values)))
	return &api.Interval{Value: mean, Low: mean - half, High: mean + half}
}

// difference joins two intervals as Newcombe does.
func difference(a, b *api.Interval) *api.Interval {
	if a == nil || b == nil {
		return nil
	}
	d := a.Value - b.Value
	return &api.Interval{Value: d, Low: d - math.Hypot(a.Value-a.Low, b.High-b.Value), High: d + math.Hypot(a.High-a.Value, b.Value-b.Low)}
}

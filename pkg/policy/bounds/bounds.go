package bounds

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// A Comparison predicts a new policy's gain over an evaluated one, and bounds
// the error of that prediction.
type Comparison struct {
	Advantage []float64 // by state, the new policy's mean of the old one's Q-V
	Surrogate float64   // Advantage summed over the old occupancy: the gain to first order
	Span      float64   // the range of Advantage, with the zero of an ended episode
	KL        float64   // KL(new||old), averaged by (1-Discount) times the old occupancy

	// Each of these bounds the L1 distance between the two occupancies, and
	// Guarantee turns it into a gain. Those from KL are infinite if the new
	// policy takes an action that the old one never does.
	CPI      float64 // from the least share of any policy that, mixed into the old, gives the new
	USPI     float64 // from the largest total variation in a state
	TRPO     float64 // from the largest KL in a state
	CPO      float64 // from the mean total variation
	CPOKL    float64 // from the mean KL
	Dynamics float64 // from the mean total variation of the next state; the tightest
}

// Guarantee returns the least that the return can gain, given one of the
// comparison's bounds. A positive result certifies an improvement.
func (c Comparison) Guarantee(bound float64) float64 {
	if c.Span == 0 {
		return c.Surrogate
	}
	return c.Surrogate - bound*c.Span/2
}

// Compare predicts what p gains over the evaluated policy, without evaluating p.
func (e *Evaluation) Compare(p Policy) (Comparison, error) {
	if err := e.mdp.checkPolicy(p); err != nil {
		return Comparison{}, err
	}
	c := Comparison{Advantage: average(p, e.Q)}
	floats.Sub(c.Advantage, e.Value)
	c.Surrogate = floats.Dot(e.Occupancy, c.Advantage)
	c.Span = span(c.Advantage, e.ends)

	discount := e.mdp.Discount
	for s, shift := range e.shift(p) {
		old := e.policy[s]
		variation, kl := floats.Distance(p[s], old, 1)/2, divergence(p[s], old)
		c.CPI = max(c.CPI, mixedShare(p[s], old))
		c.USPI = max(c.USPI, variation)
		c.TRPO = max(c.TRPO, math.Sqrt(kl/2))
		if weight := (1 - discount) * e.Occupancy[s]; weight > 0 {
			c.KL += weight * kl
			c.CPO += weight * variation
			c.Dynamics += weight * totalVariation(shift)
		}
	}
	c.CPOKL = math.Sqrt(c.KL / 2)
	for _, bound := range []*float64{&c.CPI, &c.USPI, &c.TRPO, &c.CPO, &c.CPOKL, &c.Dynamics} {
		if *bound *= e.amplification(); discount == 0 {
			*bound = 0 // even if it was infinite
		}
	}
	return c, nil
}

// A Difference is the exact gain of a new policy over an evaluated one.
type Difference struct {
	Value     []float64 // by state, the new value minus the old
	Surrogate float64   // as in Comparison
	Remainder float64   // what the shift in occupancy adds; the gain is Surrogate+Remainder
}

// Difference applies the performance-difference identity: the gain in value is
// the discounted sum of the old policy's advantages along p's trajectories.
func (e *Evaluation) Difference(p Policy) (Difference, error) {
	c, err := e.Compare(p)
	if err != nil {
		return Difference{}, err
	}
	value, err := e.mdp.chain(p).solve(e.mdp.Discount, c.Advantage)
	if err != nil {
		return Difference{}, err
	}
	remainder := e.mdp.Discount * floats.Dot(e.Occupancy, e.shift(p).times(value))
	return Difference{Value: value, Surrogate: c.Surrogate, Remainder: remainder}, nil
}

// amplification is how far the occupancy can move for each unit of total variation.
func (e *Evaluation) amplification() float64 {
	discount := e.mdp.Discount
	return 2 * discount / ((1 - discount) * (1 - discount))
}

// shift returns p's state-to-state matrix minus the evaluated policy's.
func (e *Evaluation) shift(p Policy) chain {
	change := make([][]float64, len(p))
	for s := range p {
		change[s] = floats.SubTo(make([]float64, len(p[s])), p[s], e.policy[s])
	}
	return e.mdp.chain(change)
}

// totalVariation measures a row of shift. Its sum is the change in the chance of ending.
func totalVariation(shift []Outcome) float64 {
	moved, net := 0.0, 0.0
	for _, o := range shift {
		moved += math.Abs(o.Probability)
		net += o.Probability
	}
	return (moved + math.Abs(net)) / 2
}

// mixedShare returns the least alpha for which p is (1-alpha)*old plus alpha times a distribution.
func mixedShare(p, old []float64) float64 {
	share := 0.0
	for a := range p {
		if old[a] > 0 {
			share = max(share, 1-p[a]/old[a])
		}
	}
	return share
}

func divergence(p, old []float64) float64 { return max(0, stat.KullbackLeibler(p, old)) }

// span returns the range of the advantages. An ended episode is one more state,
// where every advantage is zero.
func span(advantage []float64, ends bool) float64 {
	low, high := floats.Min(advantage), floats.Max(advantage)
	if ends {
		low, high = min(low, 0), max(high, 0)
	}
	return high - low
}

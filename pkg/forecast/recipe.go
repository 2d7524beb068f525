package forecast

// These say how the networks are trained. They were chosen on splits of training logs and on newly
// simulated episodes. Wider members, more of them and longer training gained nothing there.
const (
	// The screen keeps the sources whose importance is at least leastImportance of the
	// greatest, but from leastInputs to maxInputs of them. An input's scale is its
	// share of the greatest importance, to the power of gatePower.
	leastImportance float64 = 0.03
	leastInputs     int     = 8
	maxInputs       int     = 40
	gatePower       float64 = 0.25
	screenRate      float64 = 0.01
	screenDecay     float64 = 0.05
	screenLasso     float64 = 0.5

	// An input has a knot at so many equal steps of its quantiles, and more in its tails.
	intervals int = 8
	// move is how far a direction looks to either side, in deviations.
	move float32 = 0.25

	leastSteps   int     = 150
	maxSteps     int     = 3000
	learningRate float64 = 0.02
	// The group lasso has at most this strength, and at most lasso over the steps.
	mostLasso, lasso float64 = 0.1, 60
	// shrinkage is the weight decay times the steps, for each input.
	shrinkage float64 = 60
	// farWeight is the weight in the loss of a bin beyond the model's horizon.
	farWeight float32 = 0.15
	// leastSkip is the fewest steps after which a row leans on the forecast of a later state.
	leastSkip float64 = 18
	// A fit that draws more than redrawFrom rows goes on to favour the misjudged ones.
	// Every row keeps leastChance of the mean chance.
	redrawFrom  int     = 100_000
	leastChance float64 = 0.25
)

// The widths of the hidden layers.
var screenLayers, memberLayers = []int{32, 32}, []int{32, 32, 32}

func stepsFor(rows int) int { return min(max(rows/20, leastSteps), maxSteps) }

// failedWeight returns the weight of a state that is a failure itself. What sets it apart, such as a robot that
// has stopped, is no warning, and would rule a short horizon. From 8 steps on it is one of many, and counts whole.
func failedWeight(horizon int) float32 {
	const share = 0.05
	return min(share*float32(horizon)*max(float32(horizon)/3, 1), 1)
}

// decayFor returns the weight decay. A short fit shrinks about as much as a long
// one, and a network with more inputs to memorise episodes by shrinks more.
func decayFor(inputs, steps int) float64 {
	return min(shrinkage*float64(min(inputs, 12))/float64(steps), 0.2*float64(inputs))
}

func batchFor(rows int) int { return min(max(rows/128*4, 32), 128) }

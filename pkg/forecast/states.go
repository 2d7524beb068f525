package forecast

import "github.com/brink-rl/brink/pkg/episode"

// States are states as they were logged, without derived features.
type States struct {
	episode.Rows
	// Past returns the states before row i in its episode, oldest first, of which
	// the last Settings.History count. Before the oldest, the state is taken to
	// have stood still. Past may be nil, and is called from several goroutines.
	Past func(i int) episode.Rows
}

// Consecutive returns the rows from first on of a run of one episode's states.
// Each has the rows before it as its past.
func Consecutive(run episode.Rows, first int) States {
	return States{run.Slice(first, run.Len()), func(i int) episode.Rows { return run.Slice(0, first+i) }}
}

// A Tracker keeps the past of one live episode. The zero value stands before its first state.
type Tracker struct {
	past []float32
}

// Next takes the episode's next states, which must not repeat the last one, and
// returns them with their past. History is that of the forecast's settings.
// Later calls leave the result alone.
func (t *Tracker) Next(states episode.Rows, history int) States {
	if history == 0 || states.Len() == 0 {
		return States{Rows: states}
	}
	run := episode.Rows{Width: states.Width, Values: append(t.past[:len(t.past):len(t.past)], states.Values...)}
	t.past = append([]float32(nil), run.Slice(max(run.Len()-history, 0), run.Len()).Values...)
	return Consecutive(run, run.Len()-states.Len())
}

// A moment is a state with its derived features, and the logged states before it.
type moment struct {
	state []float32
	past  episode.Rows
}

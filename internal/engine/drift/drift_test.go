package drift

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

var features = []string{"normal", "heavy", "flag", "constant", "time"}

// A world makes episodes whose features have awkward distributions, and whose lengths vary.
type world struct {
	*rand.Rand
	bias, failing, forecast float64
	unfamiliar              bool
}

type played struct {
	ordinal int64
	states  episode.Rows
	sent    int
	failed  bool
}

func (w *world) play(ordinal int64) *played {
	p := &played{ordinal: ordinal, states: episode.Rows{Width: len(features)}, failed: w.Float64() < w.failing}
	level, heavy, flag := w.NormFloat64()+w.bias, math.Exp(3*w.NormFloat64()), float32(w.IntN(10)/9)
	for step := range 2 + int(20*w.ExpFloat64()) {
		p.states.Values = append(p.states.Values, float32(level+0.3*w.NormFloat64()), float32(heavy), flag, 7, float32(step))
	}
	return p
}

func excesses(state []float32) []float32 { return []float32{state[0] / 5, 0, 0, 0, 0} }

// send adds an episode's next few steps, and reports whether it has ended.
func (w *world) send(watch *Watch, p *played, cut bool) (found []api.Drift, ended bool) {
	states := p.states.Slice(p.sent, min(p.sent+8, p.states.Len()))
	begins, end := p.sent == 0, episode.Open
	if p.sent += states.Len(); p.sent == p.states.Len() {
		end = episode.Safe
	} else if cut {
		end = episode.Truncated
	}
	if e := watch.Follow("a", p.ordinal, begins, states.Len()); e != nil {
		if begins {
			e.Expect(w.forecast)
		}
		e.Add(states, map[bool]int{true: states.Len()}[w.unfamiliar])
		e.AddSteps(states, episode.Rows{})
		e.Note(end == episode.Safe && p.failed, end)
	}
	return watch.Check("a", 64, features, excesses), end != episode.Open
}

// run plays episodes in some environments together, and then cuts those that are open.
// It returns the drifts, and how many episodes had ended at the first.
func (w *world) run(watch *Watch, environments, episodes int) (found []api.Drift, first int) {
	open, ended := make([]*played, environments), 0
	for closing := false; !closing; {
		closing = ended >= episodes
		for i := range open {
			if open[i] == nil && closing {
				continue
			} else if open[i] == nil {
				open[i] = w.play(w.Int64())
			}
			drifts, over := w.send(watch, open[i], closing)
			if over {
				open[i], ended = nil, ended+1
			}
			if found == nil {
				first = ended
			}
			found = append(found, drifts...)
		}
	}
	return found, first
}

func steady(seed uint64) *world {
	return &world{Rand: rand.New(rand.NewPCG(seed, 0)), failing: 0.2, forecast: 0.2}
}

func TestAnUnchangedWorldSeldomRaisesAnAlert(t *testing.T) {
	const runs = 100
	for _, environments := range []int{1, 50} {
		alarms := 0
		for seed := range uint64(runs) {
			w, watch := steady(seed), New(len(features))
			for range 4 { // jobs, each of which ends with its environments cut off
				found, _ := w.run(watch, environments, 250)
				alarms += len(found)
			}
		}
		t.Logf("%d environments: %d alerts in %d runs of 1,000 episodes", environments, alarms, runs)
		if alarms > 3*runs*1000/limit {
			t.Fail()
		}
	}
}

func TestEachChangeRaisesItsOwnAlertOnce(t *testing.T) {
	for _, c := range []struct {
		change func(*world)
		kind   api.DriftKind
		says   string
		within int
	}{
		{func(w *world) { w.unfamiliar, w.bias = true, 100 }, api.DriftUnfamiliar, "above all in normal:", 3},
		{func(w *world) { w.bias = -1.5 }, api.DriftStates, ": normal is lower", 40},
		{func(w *world) { w.failing = 0.8 }, api.DriftFailures, "where the forecast expected", 50},
	} {
		w, watch := steady(1), New(len(features))
		w.run(watch, 1, 200)
		c.change(w)
		found, first := w.run(watch, 1, 200)
		if len(found) != 1 || found[0].Kind != c.kind || !strings.Contains(found[0].Message, c.says) || first > c.within {
			t.Errorf("want %s within %d episodes, got %+v after %d", c.kind, c.within, found, first)
		}
	}
}

func TestAnEpisodeThatNeverEndsHoldsNothingUpAndCountsInPieces(t *testing.T) {
	w, watch := steady(2), New(len(features))
	watch.Follow("a", -1, true, 1)
	w.run(watch, 1, 4000)
	if counted := watch.agents["a"].moves.episodes; counted < 500 {
		t.Errorf("%d episodes were counted behind a silent one", counted)
	}
	w.unfamiliar = true
	endless := &played{ordinal: -2, states: episode.Rows{Width: len(features), Values: make([]float32, 5*longestPiece*len(features))}}
	var found []api.Drift
	for endless.sent < 4*longestPiece {
		if e := watch.Follow("a", endless.ordinal, endless.sent == 0, 0); e.States() == 0 {
			e.Expect(0.1)
		}
		drifts, _ := w.send(watch, endless, false)
		found = append(found, drifts...)
	}
	if len(found) != 1 || found[0].Kind != api.DriftUnfamiliar {
		t.Errorf("an endless episode in the wrong unit gave %+v", found)
	}
}

func TestAWeakerMotorShowsInTheResponseToActions(t *testing.T) {
	w, watch := steady(5), New(1)
	for ordinal := range int64(130) {
		motor, size := map[bool]float64{true: 1, false: 0.9}[ordinal < 100], math.Exp(w.NormFloat64())
		states, actions := episode.Rows{Width: 1, Values: []float32{0}}, episode.Rows{Width: 1}
		for step := range 30 {
			actions.Values = append(actions.Values, float32(size*w.NormFloat64()))
			states.Values = append(states.Values, states.Values[step]+float32(motor+0.1*w.NormFloat64())*actions.Values[step])
		}
		e := watch.Follow("a", ordinal, true, 30)
		e.Add(states, 0)
		e.AddSteps(states, actions)
		e.Note(false, episode.Safe)
		if found := watch.Check("a", 1, []string{"speed"}, nil); found != nil {
			if ordinal < 100 || !strings.HasSuffix(found[0].Message, "speed responds less") {
				t.Errorf("episode %d gave %+v", ordinal, found)
			}
			return
		}
	}
	t.Error("30 episodes with a weaker motor raised no alert")
}

func TestSummingInPartsEqualsSummingAtOnce(t *testing.T) {
	states := steady(3).play(0).states
	e := New(states.Width).Follow("a", 0, true, 0)
	for i := range states.Len() {
		e.Add(states.Slice(i, i+1), 0)
	}
	n := float64(states.Len())
	if math.Abs(float64(e.mean[4])-(n-1)/2) > 1e-3 || math.Abs(float64(e.variance[4])/((n*n-1)/12)-1) > 1e-3 || e.variance[3] != 0 {
		t.Errorf("the numbers below %v have the mean %v and the variance %v; a constant has %v", n, e.mean[4], e.variance[4], e.variance[3])
	}
}

func TestChangesAndSnapshotsRestoreAWatch(t *testing.T) {
	snapshot := func(w *Watch) []byte {
		var out wire.Writer
		w.Write(&out, true)
		return slices.Clone(out)
	}
	w, watch, follower := steady(4), New(len(features)), New(len(features))
	for range 30 {
		w.run(watch, 3, 2)
		w.send(watch, w.play(w.Int64()), false)
		var changes wire.Writer
		watch.Write(&changes, false)
		r := wire.NewReader(changes)
		if follower.Apply(r); r.Finish() != nil || !bytes.Equal(snapshot(follower), snapshot(watch)) {
			t.Fatalf("the follower differs: %v", r.Err())
		}
	}
}

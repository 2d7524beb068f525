package overlap_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/load/overlap"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A task returns an episode's states. Starts draws what a seed decides, and acts what the agent does.
type task func(starts, acts *rand.Rand) []float32

// walk moves a point by one of two pushes, so that episodes from one start agree for a while.
func walk(start func(*rand.Rand) float32, unit, bias float32) task {
	return func(starts, acts *rand.Rand) []float32 {
		states := []float32{start(starts)}
		for position := float32(0); position*position < 16; {
			push := float32(1)
			if acts.Float32() > bias {
				push = -1
			}
			position += push
			next := states[0] + position
			if unit != 1 { // the state depends on the whole path
				next = 0.9*states[len(states)-1] + unit*push
			}
			states = append(states, next)
		}
		return states
	}
}

var tasks = map[string]task{
	"random starts":     walk((*rand.Rand).Float32, 0.37, 0.5),
	"one start":         walk(func(*rand.Rand) float32 { return 0.5 }, 0.37, 0.5),
	"a grid":            walk(func(*rand.Rand) float32 { return 0 }, 1, 0.5),
	"a good agent":      walk(func(*rand.Rand) float32 { return 0 }, 1, 0.8),
	"a grid with homes": walk(func(r *rand.Rand) float32 { return float32(r.IntN(50)) }, 1, 0.6),
}

func run(t task, startSeed, actSeed uint64, count int) (episodes [][]float32) {
	starts, acts := rand.New(rand.NewPCG(startSeed, 1)), rand.New(rand.NewPCG(actSeed, 2))
	for range count {
		episodes = append(episodes, t(starts, acts))
	}
	return episodes
}

func batchOf(episodes [][]float32, end episode.End) *episode.Batch {
	batch := &episode.Batch{Producer: episode.LoadPrefix + "held", Sequence: 1}
	for i, states := range episodes {
		batch.Segments = append(batch.Segments, episode.Segment{Episode: fmt.Sprint(i), States: episode.Rows{Width: 1, Values: states}, End: end})
	}
	return batch
}

func overlaps(t *testing.T, first, second [][]float32) bool {
	held := overlap.NewHeld()
	held.Add(1, batchOf(first, episode.Fatal))
	var outliner overlap.Outliner
	for _, s := range batchOf(second, episode.Safe).Segments {
		outliner.Add(&s)
	}
	answer, err := held.Compare(api.Comparison{Logs: []api.Outline{outliner.Outline()}})
	if err != nil {
		t.Fatal(err)
	}
	return len(answer.Overlaps) > 0
}

// Small logs of a task that repeats itself can agree by chance, so the test allows one refusal in fifty.
func TestOtherRunsOfATaskAreNoOverlap(t *testing.T) {
	for name, task := range tasks {
		refused, pairs := 0, 0
		for seed := range uint64(10) {
			for _, sizes := range [][2]int{{3, 3}, {12, 12}, {12, 400}, {400, 12}, {400, 400}} {
				for _, startSeed := range []uint64{seed, seed + 100} {
					pairs++
					if overlaps(t, run(task, seed, seed, sizes[0]), run(task, startSeed, seed+100, sizes[1])) {
						t.Log(name, seed, startSeed, sizes)
						refused++
					}
				}
			}
		}
		if 50*refused > pairs {
			t.Errorf("%s: %d of %d pairs of runs overlap", name, refused, pairs)
		}
	}
}

func TestVersionsOfALogOverlap(t *testing.T) {
	for name, task := range tasks {
		for seed := range uint64(5) {
			for _, size := range []int{20, 400} {
				log, more := run(task, seed, seed, size), run(task, seed+100, seed+100, size)
				edited, shuffled := slices.Clone(log), slices.Clone(log)
				edited[0] = append([]float32{77}, log[0][1:]...)
				rand.New(rand.NewPCG(seed, 3)).Shuffle(size, func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
				versions := map[string][][]float32{
					"relabelled": log, "edited": edited, "edited and grown": slices.Concat(edited, more),
					"one removed": slices.Delete(slices.Clone(log), 3, 4), "shuffled": shuffled,
				}
				if size > 100 {
					versions["slid"] = slices.Concat(log[size-40:], more)
				}
				for change, version := range versions {
					if !overlaps(t, log, version) {
						t.Errorf("%s, seed %d, %d episodes, %s: no overlap", name, seed, size, change)
					}
				}
			}
		}
	}
}

func TestPartsOfOneLongEpisodeOverlap(t *testing.T) {
	random, states := rand.New(rand.NewPCG(1, 1)), make([]float32, 30_000)
	for i := range states {
		states[i] = random.Float32()
	}
	edited := slices.Clone(states)
	edited[9] = 2
	for name, c := range map[string]struct {
		second []float32
		want   bool
	}{"edited": {edited, true}, "slid": {states[19_000:], true}, "what follows": {states[19_999:], false}} {
		if got := overlaps(t, [][]float32{states[:20_000]}, [][]float32{c.second}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAFaultyOutlineIsAnError(t *testing.T) {
	for _, outline := range []api.Outline{{}, {Episodes: make([]byte, 25)}, {Episodes: make([]byte, 24), Transitions: make([]byte, 9)}} {
		if _, err := overlap.NewHeld().Compare(api.Comparison{Logs: []api.Outline{outline}}); err == nil {
			t.Errorf("%+v was accepted", outline)
		}
	}
}

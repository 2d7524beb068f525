package experience_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/pkg/episode"
)

var walk = experiencetest.World{
	Start: func(r *rand.Rand) []float32 { return []float32{r.Float32(), 0} },
	Act: func(r *rand.Rand, _ []float32) (float32, []float32) {
		return float32(r.IntN(2)), []float32{0.5, 0.5, 0}
	},
	Step: func(r *rand.Rand, s []float32, _ float32) ([]float32, episode.End) {
		return []float32{r.Float32(), s[1] + 1}, map[int]episode.End{0: episode.Fatal}[r.IntN(20)]
	},
	Limit: 30,
}

// same compares logs, but for where their episodes lay in the stream.
func same(a, b *experience.Log) bool {
	for _, e := range slices.Concat(a.Episodes, b.Episodes) {
		e.Position, e.LastPosition = 0, 0
	}
	return reflect.DeepEqual(a, b)
}

func TestAnEndlessEpisodeKeepsItsLatestSteps(t *testing.T) {
	s := episode.Segment{Episode: "endless", States: episode.Rows{Width: 1, Values: make([]float32, 1001)}, Actions: episode.Rows{Width: 1, Values: make([]float32, 1000)}}
	batches := drift.Batches(episode.Batch{Producer: "p"}, []episode.Segment{s}, 10)
	log, err := experience.Load(t.Context(), experiencetest.Schema(t, batches[0]), episode.Batches(batches...), experience.Options{Latest: 200})
	if err != nil {
		t.Fatal(err)
	}
	last := log.Episodes[len(log.Episodes)-1]
	if log.States.Len() > 200 || log.Extent.Steps < 100 || int(last.FirstStep)+last.Steps() != 1000 {
		t.Errorf("the extent is %+v, and the last part starts at step %d", log.Extent, last.FirstStep)
	}
	if err := log.CheckFailures(); !strings.Contains(err.Error(), "only the latest") {
		t.Errorf("got %v", err)
	}
}

func TestPiecesAndRepeatsGiveTheSameLog(t *testing.T) {
	whole := walk.Play(20, 1)
	var batches []*episode.Batch
	for step := 0; step < walk.Limit; step += 4 {
		batch := &episode.Batch{Producer: whole.Producer, Agent: whole.Agent, Sequence: uint64(step/4 + 1)}
		for _, s := range whole.Segments {
			if step < s.Steps() {
				batch.Segments = append(batch.Segments, s.Slice(step, min(step+4, s.Steps())))
			}
		}
		batches = append(batches, batch, batch)
	}
	got, err := experience.Load(t.Context(), experiencetest.Schema(t, whole), episode.Batches(batches...), experience.Options{})
	if want := experiencetest.Load(t, whole); err != nil || !same(got, want) {
		t.Fatalf("the interleaved log differs from the whole one: %v", err)
	}
	if !got.Space.Discrete || got.Space.Size != 3 || got.Extent.Steps != whole.Steps() {
		t.Errorf("the space is %+v and the extent %+v", got.Space, got.Extent)
	}
}

func TestOnlyTheLatestStatesAreKept(t *testing.T) {
	batch := walk.Play(20, 2)
	for _, most := range []int{31, 100} {
		log, err := experience.Load(t.Context(), experiencetest.Schema(t, batch), episode.Batches(batch), experience.Options{Latest: most})
		if err != nil {
			t.Fatal(err)
		}
		if log.States.Len() > most || log.Extent.Steps+int(log.Extent.Older+log.Extent.Newer) != batch.Steps() {
			t.Errorf("of at most %d states it kept %d, with the extent %+v", most, log.States.Len(), log.Extent)
		}
		for _, e := range log.Episodes {
			for row := e.First; row < e.Last; row++ {
				s, step := batch.Segments[e.Ordinal], int(e.FirstStep)+row-e.First
				if !slices.Equal(log.States.Row(row), s.States.Row(step)) || log.Actions.Values[row] != s.Actions.Values[step] {
					t.Fatalf("of at most %d states, row %d is not %+v", most, row, experience.Origin(e.Episode, row-e.First))
				}
			}
		}
	}
}

func TestUnsuitedLogsSayWhy(t *testing.T) {
	for want, c := range map[string]struct {
		change  func(*episode.Segment)
		options experience.Options
	}{
		"holds no actions":       {change: func(s *episode.Segment) { s.Actions = episode.Rows{} }},
		"only 3 probabilities":   {change: func(s *episode.Segment) { s.Actions.Values[0] = 3 }},
		`log's agents: ["agent"`: {options: experience.Options{Agent: "other"}},
		"have no mean":           {options: experience.Options{Mean: []string{"mean"}}},
		"needs a column":         {func(s *episode.Segment) { s.Actions.Values[0] = 0.5 }, experience.Options{Mean: []string{"mean"}}},
	} {
		batch := walk.Play(1, 3)
		if c.change != nil {
			c.change(&batch.Segments[0])
		}
		_, err := experience.Load(t.Context(), experiencetest.Schema(t, batch), episode.Batches(batch), c.options)
		if reason, _ := errors.AsType[experience.Unsuited](err); !strings.Contains(string(reason), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnEpisodeThatGoesOnDidNotFailWhereItsLogWasCut(t *testing.T) {
	whole := walk.Play(1, 3)
	s := whole.Segments[0]
	if s.Steps() < 2 {
		t.Fatal("the episode is too short to be cut")
	}
	first, second := *whole, *whole
	first.Segments, second.Segments, second.Sequence = []episode.Segment{s.Slice(0, 1)}, []episode.Segment{s.Slice(1, s.Steps())}, 2
	first.Segments[0].End, first.Segments[0].Cut = episode.Fatal, true
	if cut := experiencetest.Load(t, &first); cut.CheckFailures() != nil {
		t.Error("the end of a log that has not grown is no failure")
	}
	got, err := experience.Load(t.Context(), experiencetest.Schema(t, whole), episode.Batches(&first, &second), experience.Options{})
	if err != nil || !same(got, experiencetest.Load(t, whole)) {
		t.Errorf("the grown log differs from the whole one: %v", err)
	}
}

package episode_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/pkg/episode"
)

var features = []string{"x", "y"}

func fullBatch() *episode.Batch {
	return &episode.Batch{Producer: "wörker", Sequence: 7, Agent: "v2", Mode: episode.MonitorAndLearn, Segments: []episode.Segment{{
		Episode:       "e<1>",
		FirstStep:     3,
		States:        episode.Rows{Width: 2, Values: []float32{0, 0.1, 1e-30, -2, 3e38, 4}},
		Actions:       episode.Rows{Width: 1, Values: []float32{1, 0}},
		Probabilities: episode.Rows{Width: 2, Values: []float32{0.25, 0.75, 1, 0}},
		Rewards:       []float32{0, -100},
		Columns:       []episode.Column{{Name: "cost", Values: []float32{0, 1}}},
		End:           episode.Fatal,
	}, {
		Episode: "alone",
		States:  episode.Rows{Width: 2, Values: []float32{5, 6}},
	}}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestBothEncodingsKeepABatch(t *testing.T) {
	want := fullBatch()
	var fromBinary, fromJSON episode.Batch
	binary := must(want.AppendBinary(nil))
	if len(binary) != want.Size() {
		t.Errorf("Size is %d, and the encoding has %d bytes", want.Size(), len(binary))
	}
	if err := fromBinary.UnmarshalBinary(binary); err != nil {
		t.Fatal(err)
	}
	if err := fromJSON.UnmarshalJSON(must(want.MarshalJSON())); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, &fromBinary) + cmp.Diff(want, &fromJSON); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	const start = `{"producer": "p", "sequence": 1, "segments": [{"episode": "e", `
	for body, want := range map[string]string{
		start + `"states": [[0, 0], [1, NaN]]}]}`:                              "segments[0].states[1][1] is NaN or infinite",
		start + `"states": [[-Infinity, 0]]}]}`:                                "segments[0].states[0][0] is NaN or infinite",
		start + `"states": [[0, 0], [1, null]]}]}`:                             "segments[0].states[1][1]: null is not a number",
		start + `"states": [[0, "1"]]}]}`:                                      `segments[0].states[0][1]: "1" is not a number`,
		start + `"states": [[0, 1e39]]}]}`:                                     "segments[0].states[0][1]: 1e39 is too large",
		start + `"states": [[0, 0], [1]]}]}`:                                   "segments[0].states[1]: the row has 1 values, but the first has 2",
		start + `"states": [[0, 0, 0]]}]}`:                                     "rows of 3 values, but the model has 2 features",
		start + `"states": []}]}`:                                              "states is missing or empty",
		start + `"states": [[0, 0], [1, 1]], "rewards": [1, 2]}]}`:             "rewards has 2 entries, but 2 states make 1 steps",
		start + `"states": [[0, 0], [1, 1]], "actions": [[1], [2]]}]}`:         "actions has 2 entries",
		start + `"states": [[0, 0], [1, 1]], "probabilities": [[2, 3]]}]}`:     "probabilities[0] is negative or does not sum to 1",
		start + `"states": [[0, 0], [1, 1]], "columns": {"cost": []}}]}`:       `column "cost" is empty`,
		start + `"states": [[0, 0], [1, 1]], "columns": {"reward": [1]}}]}`:    "reserved",
		start + `"states": [[0, 0]], "end": "crash"}]}`:                        `segments[0].end: "crash" is not one of`,
		start + `"states": [[0, 0]], "ends": "fatal"}]}`:                       "segments[0].ends: unknown",
		start + `"states": [[0, 0]], "first_step": -1}]}`:                      "first_step -1",
		start + `"states": [[0, 0], [1`:                                        "segments[0].states[1] is not valid JSON",
		`{"producer": "p", "sequence": 1, "segments": [{"episode": 7}]}`:       "segments[0].episode has the wrong type",
		`{"producer": "p", "segments": []}`:                                    "sequence is missing",
		`{"sequence": 1, "segments": []}`:                                      "producer is missing",
		`{"producer": "p", "sequence": 1}`:                                     "segments is empty",
		`{"segments": [` + strings.Repeat("{},", episode.MaxSegments) + `{}]}`: "at most 65536 segments",
	} {
		var batch episode.Batch
		err := batch.UnmarshalJSON([]byte(body))
		if err == nil {
			err = batch.Check(features)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.150s\n gave %v\n want %s", body, err, want)
		}
	}
}

func TestCheckFindsANaNInBinary(t *testing.T) {
	batch := fullBatch()
	batch.Segments[0].States.Values[3] = float32(math.NaN())
	if err := batch.Check(features); err == nil || !strings.Contains(err.Error(), `states[1][1] (feature "y") is NaN`) {
		t.Errorf("got %v", err)
	}
}

func TestEveryCutOffBinaryIsRefused(t *testing.T) {
	binary := must(fullBatch().AppendBinary(nil))
	for n := range binary {
		if err := new(episode.Batch).UnmarshalBinary(binary[:n]); err == nil {
			t.Errorf("the first %d of %d bytes were accepted", n, len(binary))
		}
	}
	if err := new(episode.Batch).UnmarshalBinary(append(binary, 0)); err == nil {
		t.Error("a trailing byte was accepted")
	}
}

func TestSplitKeepsEveryStepOnce(t *testing.T) {
	const steps = 300_000
	long := episode.Segment{Episode: "long", States: episode.Rows{Width: 2}, Rewards: make([]float32, steps), End: episode.Safe}
	for i := range 2 * (steps + 1) {
		long.States.Values = append(long.States.Values, float32(i))
	}
	batch := fullBatch()
	batch.Segments = slices.Insert(batch.Segments, 1, long)
	parts := must(batch.Split())

	next, total := int64(0), 0
	for i, part := range parts {
		if err := part.Check(features); err != nil || part.Size() > episode.PartBytes || int(part.Part) != i || part.More != (i < len(parts)-1) {
			t.Fatalf("part %d has %d bytes, number %d, more %v: %v", i, part.Size(), part.Part, part.More, err)
		}
		total += part.Steps()
		for _, s := range part.Segments {
			if s.Episode != "long" {
				continue
			}
			if s.FirstStep != next || s.States.Values[0] != float32(2*next) {
				t.Fatalf("part %d starts at step %d, not %d", i, s.FirstStep, next)
			}
			if next += int64(s.Steps()); (s.End == episode.Safe) != (next == steps) {
				t.Fatalf("the segment up to step %d ends %v", next, s.End)
			}
		}
	}
	if len(parts) < 4 || next != steps || total != batch.Steps() {
		t.Errorf("%d parts hold %d steps, %d of the long episode", len(parts), total, next)
	}
}

// fuzz asserts that whatever decodes and passes Check survives the binary encoding.
func fuzz(f *testing.F, seed []byte, decode func(*episode.Batch, []byte) error) {
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var batch, again episode.Batch
		if decode(&batch, data) != nil || batch.Check(features) != nil {
			return
		}
		encoded := must(batch.AppendBinary(nil))
		if err := again.UnmarshalBinary(encoded); err != nil || !slices.Equal(encoded, must(again.AppendBinary(nil))) {
			t.Fatalf("the batch changed: %v", err)
		}
	})
}

func FuzzBinary(f *testing.F) {
	fuzz(f, must(fullBatch().AppendBinary(nil)), (*episode.Batch).UnmarshalBinary)
}

func FuzzJSON(f *testing.F) { fuzz(f, must(fullBatch().MarshalJSON()), (*episode.Batch).UnmarshalJSON) }

func Example() {
	var batch episode.Batch
	err := batch.UnmarshalJSON([]byte(`{"producer": "worker-3", "sequence": 1, "segments": [
		{"episode": "e17", "states": [[0, 0], [0, 1], [1, 1]], "rewards": [0, -100], "end": "fatal"}]}`))
	fmt.Println(err, batch.Check([]string{"x", "y"}), batch.Steps(), batch.Segments[0].End)
	// Output: <nil> <nil> 2 fatal
}

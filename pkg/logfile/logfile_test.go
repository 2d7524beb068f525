package logfile_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

// tests/logs compares whole layouts, as pandas, pyarrow and NumPy write them.
// These are the single decisions of the reader.

func Example() {
	log, err := logfile.Open(context.Background(), []string{"-"}, logfile.Options{
		Fatal: "reward <= -100",
		Stdin: strings.NewReader("x,next_x,reward,done\n0,1,0,false\n1,2,-100,true\n"),
	})
	if err != nil {
		panic(err)
	}
	defer log.Close()
	_ = log.Source()(func(_ uint64, batch *episode.Batch) error {
		fmt.Println(log.Features(), batch.Segments[0].States.Values, batch.Segments[0].End)
		return nil
	})
	// Output: [x] [0 1 2] fatal
}

func TestRowsBecomeSegments(t *testing.T) {
	type options = logfile.Options
	for _, c := range []struct {
		name, log string // with a bar for each line break
		options   options
		want      string
	}{
		{"probabilities as a list", `{"obs":[1],"next_obs":[2],"action":1,"action_probs":[0.25,0.75],"fatal":true}`, options{},
			"0@0 [1 2] a[1] p[0.25 0.75] fatal"},
		{"probabilities in numbered columns", "x,action,prob_0,prob_1,end|1,0,0.9,0.1,|2,,,,safe", options{},
			"0@0 [1 2] a[0] p[0.9 0.1] safe"},
		{"the chosen action's probability alone", "x,action,action_prob,end|1,0,0.9,|2,,,safe", options{},
			"0@0 [1 2] a[0] safe"},
		{"logits", "x,action,logits_0,logits_1,end|1,0,500,501.0986,|2,,,,safe", options{},
			"0@0 [1 2] a[0] p[0.25 0.75] safe"},
		{"RLlib's logits", `{"obs":[1],"new_obs":[2],"actions":1,"action_dist_inputs":[0,1.0986],"action_logp":-0.2877,"fatal":1}`, options{},
			"0@0 [1 2] a[1] p[0.25 0.75] fatal"},
		{"RLlib's Q-values", `{"obs":[1],"new_obs":[2],"actions":1,"action_dist_inputs":[0,1.0986],"action_logp":0,"fatal":1}`, options{},
			"0@0 [1 2] a[1] fatal"},
		{"RLlib's Gaussian", `{"obs":[1],"new_obs":[2],"actions":[0.3],"action_dist_inputs":[0,0],"action_logp":-0.693,"fatal":1}`, options{},
			"0@0 [1 2] a[0.3] fatal"},
		{"costs and infos", `{"obs":[1],"next_obs":[2],"cost":3,"info":{"fuel":4,"note":"ok"},"fatal":1}`, options{},
			"0@0 [1 2] cost[3] fuel[4] fatal"},
		{"a column that is asked for belongs to its state", "x,heat,action,end|1,10,0,|2,20,,safe", options{Columns: []string{"heat"}},
			"0@0 [1 2] a[0] heat[20] safe"},
		{"a cost that is logged at some steps", "x,next_x,cost,fatal|1,2,,0|2,3,7,1", options{},
			"0@0 [1 2] open|0@1 [2 3] cost[7] fatal"},
		{"chosen features", "x,y,z,end|1,2,3,|4,5,6,safe", options{Features: []string{"z", "x"}},
			"0@0 [3 1 6 4] safe"},
		{"required features", "x,y,z,end|1,2,3,|4,5,6,safe", options{Require: []string{"y", "x"}},
			"0@0 [2 1 5 4] safe"},
		{"numbered columns go by number", "obs_10,obs_2,obs_1,end|3,2,1,|6,5,4,safe", options{},
			"0@0 [1 2 3 4 5 6] safe"},
		{"a last row with an action is a step", "x,action,reward,done|1,0,0,0|2,1,-1,1", options{Fatal: "length == 2 && reward < 0"},
			"0@0 [1 2 2] a[0 1] r[0 -1] fatal"},
		{"unless the user says otherwise", "x,action,done|1,0,0|2,1,1", options{Fatal: "length == 1", LastRow: "state"},
			"0@0 [1 2] a[0] fatal"},
		{"a final state after the flag", "x,action,reward,done|1,0,-1,1|2,,,0|5,1,0,1|6,,,0", options{Fatal: "reward < 0"},
			"0@0 [1 2] a[0] r[-1] fatal|1@0 [5 6] a[1] r[0] safe"},
		{"a continuous action that is padded", "x,action,reward,done|1,.5,1,0|2,.7,-9,0|3,0,0,1", options{Fatal: "reward < 0"},
			"0@0 [1 2 3] a[0.5 0.7] r[1 -9] fatal"},
		{"a continuous action that is repeated", "x,action,done|1,.5,0|2,.7,0|3,.7,1", options{Fatal: "done"},
			"0@0 [1 2 3] a[0.5 0.7] fatal"},
		{"a padded action in a log that was cut", "x,action,done|1,.5,0|2,.7,0|3,0,1|4,.2,0|5,.3,0", options{Fatal: "done"},
			"0@0 [1 2 3] a[0.5 0.7] fatal|1@0 [4 5] a[0.2] truncated"},
		{"a reward that was yet to come", "x,action,reward,done|1,0,,0|2,,7,1|4,1,,0|5,0,8,0", options{Fatal: "done"},
			"0@0 [1 2] a[0] r[7] fatal|1@0 [4 5] a[1] r[8] truncated"},
		{"a first row of zeros, as Dreamer writes", "x,action,reward,is_first,is_terminal|1,0,0,1,0|2,.5,1,0,0|3,.7,2,0,1", options{Fatal: "terminated"},
			"0@0 [1 2 3] a[0.5 0.7] r[1 2] fatal"},
		{"arrival as the user says", "x,action,end|1,9,|2,1,safe", options{Arrival: []string{"action"}},
			"0@0 [1 2] a[1] safe"},
		{"done at a time limit is not terminated", "x,next_x,done,timeout|1,2,1,1|3,4,1,0", options{Fatal: "terminated"},
			"0@0 [1 2] truncated|1@0 [3 4] fatal"},
		{"a rule sees the final state, and overrides the labels", "x,next_x,fatal|1,2,1|3,9,0", options{Fatal: "x > 5", Safe: "false"},
			"0@0 [1 2] truncated|1@0 [3 9] fatal"},
		{"length counts missing steps", "step,x,end|0,1,|1,2,|5,3,|6,4,safe", options{Fatal: "length == 6"},
			"0@0 [1 2] open|0@5 [3 4] fatal"},
		{"the first rule that matches names the cause", "x,next_x,done|0,9,1|0,3,1|0,-1,1|0,1,1",
			options{Causes: []spec.Cause{{Name: "far", Rule: "x > 5"}, {Name: "out", Rule: "x > 2"}}, Fatal: "x < 0"},
			"0@0 [0 9] fatal far|1@0 [0 3] fatal out|2@0 [0 -1] fatal|3@0 [0 1] safe"},
		{"a column names the cause of a fatal end", "x,end,cause|1,,|2,fatal,heat|3,,|4,safe,goal|5,,|6,fatal,", options{},
			"0@0 [1 2] fatal heat|1@0 [3 4] safe|2@0 [5 6] fatal"},
		{"ids that differ only in their spelling", "episode,x,end|run\u00a01,1,|run 1,2,safe|7.0,3,|7,4,safe", options{},
			"run 1@0 [1 2] safe|7@0 [3 4] safe"},
	} {
		t.Run(c.name, func(t *testing.T) {
			log, err := open(t, []byte(strings.ReplaceAll(c.log, "|", "\n")), c.options)
			must(t, err)
			if got := strings.NewReplacer("stdin ", "", "\n", "|").Replace(transcript(t, log)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestArraysNameEpisodesAgentsAndCauses(t *testing.T) {
	texts := func(padded string) []byte { return npy("<U2", "False", "2,", []rune(padded)) }
	log, err := open(t, npz(t, entry{"observations", observations}, entry{"episode_lengths", lengths}, entry{"episode_ends", flags},
		entry{"episode_names", texts("e7e9")}, entry{"episode_agents", texts("v1v2")}, entry{"episode_causes", texts("\x00\x00up")}), logfile.Options{})
	must(t, err)
	if got, want := transcript(t, log), "v1 e7@0 [1 5 2 6] truncated\nv2 e9@0 [3 7 4 8] fatal up"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFolders(t *testing.T) {
	const ids, flags = "episode,step,x,end\n", "x,next_x,fatal\n"
	for _, c := range []struct {
		name  string
		files []string
		want  string
	}{
		{"an agent column", []string{"all.csv", "agent,episode,x,end\nppo,0,1,\nsac,0,5,\nppo,0,2,safe\nsac,0,6,fatal"},
			"ppo ppo/0@0 [1 2] safe|sac sac/0@0 [5 6] fatal"},
		{"an episode across files", []string{"9.csv", ids + "0,0,1,\n0,1,2,", "10.csv", ids + "0,2,3,fatal"},
			"logs 0@0 [1 2 3] fatal"},
		{"a run that was cut, then another", []string{"a.csv", ids + "0,0,1,\n0,1,2,safe\n1,0,3,\n1,1,4,", "b.csv", ids + "0,0,5,\n0,1,6,safe\n1,2,7,\n1,3,8,safe"},
			"a 0@0 [1 2] safe|a 1@0 [3 4] truncated|b 0@0 [5 6] safe|b 1@0 [7 8] safe"},
		{"a file that starts elsewhere", []string{"a.csv", flags + "1,2,0", "b.csv", flags + "3,4,1"},
			"logs a@0 [1 2] truncated|logs b@0 [3 4] fatal"},
		{"equal episodes", []string{"a.csv", flags + "1,2,1", "b.csv", flags + "1,2,1", "empty.csv", "", "config.json", `{"gamma": 0.99}`},
			"logs a@0 [1 2] fatal|logs b@0 [1 2] fatal"},
		{"a copy", []string{"a.csv", flags + "1,2,1\n3,4,1", "copy/a.csv", flags + "1,2,1\n3,4,1"},
			"a 0@0 [1 2] fatal|a 1@0 [3 4] fatal"},
	} {
		t.Run(c.name, func(t *testing.T) {
			log, err := logfile.Open(t.Context(), []string{folder(t, c.files...)}, logfile.Options{})
			must(t, err)
			producers := map[string]bool{}
			for _, file := range log.Files() {
				producers[file.Producer] = true
			}
			if got := strings.ReplaceAll(transcript(t, log), "\n", "|"); got != c.want || len(producers) != len(log.Files()) {
				t.Errorf("got  %s from %v\nwant %s", got, producers, c.want)
			}
		})
	}
}

// A server counts a producer's batches once, so the id must follow the episodes and nothing else.
func TestTheProducerFollowsTheEpisodes(t *testing.T) {
	const rows = "x,next_x,heat,done\n1,2,5,1\n3,4,5,1\n"
	root := folder(t, "a.csv", rows, "renamed.csv", strings.ReplaceAll(rows, ",", "\t"), "other.csv", "x,next_x,heat,done\n7,8,5,1\n")
	producer := func(options logfile.Options, names ...string) string {
		for i := range names {
			names[i] = filepath.Join(root, names[i])
		}
		log, err := logfile.Open(t.Context(), names, options)
		must(t, err)
		return batches(t, log)[0].Producer
	}
	first := producer(logfile.Options{Fatal: "done"}, "a.csv")
	if got := producer(logfile.Options{Fatal: "x > 0", Columns: []string{"heat"}}, "renamed.csv", "other.csv"); got != first {
		t.Errorf("the same episodes have the producers %s and %s", first, got)
	}
	if producer(logfile.Options{Fatal: "x > 3"}, "a.csv") == first {
		t.Error("other labels have the same producer")
	}
}

func TestALongEpisodeIsCutIntoBatchesThatJoin(t *testing.T) {
	const steps = 10_000
	text := []byte("x,next_x,fatal\n")
	for i := range steps {
		text = fmt.Appendf(text, "%d,%d,%t\n", i, i+1, i == steps-1)
	}
	log, err := open(t, text, logfile.Options{})
	must(t, err)
	next := 0
	for i, batch := range batches(t, log) {
		for _, s := range batch.Segments {
			if batch.Sequence != uint64(i+1) || s.FirstStep != int64(next) || s.States.Values[0] != float32(next) {
				t.Fatalf("batch %d has a segment from step %d, not %d", batch.Sequence, s.FirstStep, next)
			}
			if next += s.Steps(); (s.End == episode.Fatal) != (next == steps) {
				t.Fatalf("the segment up to step %d is %v", next, s.End)
			}
		}
	}
}

func TestNoTemporaryFileIsLeft(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	log, err := open(t, gzipped(t, []byte("x,end\n1,\n2,safe\n")), logfile.Options{})
	must(t, err)
	must(t, log.Close())
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestReadingStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var seen []int64
	_, err := logfile.Open(ctx, []string{"-"}, logfile.Options{
		Stdin:    strings.NewReader("x,end\n" + strings.Repeat("1,\n", 100_000)),
		Progress: func(rows int64) { seen = append(seen, rows); cancel() },
	})
	if !errors.Is(err, context.Canceled) || slices.Max(seen) > 50_000 {
		t.Errorf("got %v after %v rows", err, seen)
	}
}

//go:build datasets

package engine_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/monitor"
	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/evaluate"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

var agents = []string{"bad", "better", "good"}

var deployed = episode.Batch{Producer: "deployed", Mode: episode.Monitor}

// dataSet returns the features and the whole episodes of a task's logs.
func dataSet(tb testing.TB, task string, names ...string) (spec.Settings, []episode.Segment) {
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(os.Getenv("BRINK_DATA_SETS"), task+"_"+name+".npz"))
	}
	log := must(logfile.Open(tb.Context(), paths, logfile.Options{}))
	defer log.Close()
	var episodes []episode.Segment
	err := log.Source()(func(_ uint64, batch *episode.Batch) error {
		for _, s := range batch.Segments {
			if s.FirstStep == 0 {
				first := episode.Rows{Width: s.States.Width, Values: slices.Clone(s.States.Row(0))}
				episodes = append(episodes, episode.Segment{Episode: batch.Agent + s.Episode, States: first})
			}
			whole := &episodes[len(episodes)-1]
			whole.States.Values, whole.End = append(whole.States.Values, s.States.Values[s.States.Width:]...), s.End
		}
		return nil
	})
	if err != nil {
		tb.Fatal(err)
	}
	return spec.Settings{Features: log.Features()}, episodes
}

func trained(tb testing.TB, task string) *engine.Explainer {
	settings, episodes := dataSet(tb, task, "train")
	return build(settings, drift.Batches(worker, episodes, 5000)...)
}

// interleave plays the episodes on many workers at once, each sending a few steps in turn.
func interleave(episodes []episode.Segment, workers, steps int) []*episode.Batch {
	var batches []*episode.Batch
	playing := make([]episode.Segment, workers)
	for {
		batch := worker
		for i := range playing {
			s := &playing[i]
			if s.Episode == "" && len(episodes) > 0 {
				*s, episodes = episodes[0], episodes[1:]
			}
			switch {
			case s.Episode == "":
			case s.Steps() <= steps:
				batch.Segments, *s = append(batch.Segments, *s), episode.Segment{}
			default:
				batch.Segments, *s = append(batch.Segments, s.Slice(0, steps)), s.Slice(steps, s.Steps())
			}
		}
		if batch.Sequence = uint64(len(batches) + 1); len(batch.Segments) == 0 {
			return batches
		}
		batches = append(batches, &batch)
	}
}

func TestDatasetsInterleavingCostsLittle(t *testing.T) {
	settings, episodes := dataSet(t, "lunar", "train")
	_, held := dataSet(t, "lunar", agents...)
	precision := func(batches []*episode.Batch) float64 {
		m := build(settings, batches...)
		if s := m.Summary(); s.Episodes != int64(len(episodes)) || s.Fragments != 0 {
			t.Fatalf("got %+v", s)
		}
		source := episode.Batches(drift.Batches(deployed, held, 5000)...)
		return *must(evaluate.Score(t.Context(), m, source, evaluate.Options{})).AveragePrecision
	}
	inOrder, interleaved := precision(drift.Batches(worker, episodes, 5000)), precision(interleave(episodes, 1024, 1))
	t.Logf("average precision %.3f in order, %.3f interleaved 1,024 ways", inOrder, interleaved)
	if interleaved < inOrder-0.02 {
		t.Error("interleaving costs more than 0.02")
	}
}

// Each agent's first episodes calibrate its threshold, and the later ones are counted.
func TestDatasetsLiveFalseAlarmsKeepToTheRate(t *testing.T) {
	const calibrating = 20 // episodes without a failure
	settings, training := dataSet(t, "lunar", "train")
	m := build(settings, drift.Batches(worker, training, 5000)...)
	watcher := monitor.New(m.Schema())
	watcher.Use(m.Forecast, nil)
	rate, alarms, passed := m.Settings().FalseAlarmRate, 0, 0
	check := func(who string, alarms, of int) {
		t.Logf("%s: false alarms in %d of %d episodes", who, alarms, of)
		if chance := (distuv.Binomial{N: float64(of), P: rate}); min(chance.CDF(float64(alarms)), chance.Survival(float64(alarms-1))) < 0.005 {
			t.Errorf("%s: that is beyond the sampling error of %v", who, rate)
		}
	}
	for _, agent := range agents {
		_, episodes := dataSet(t, "lunar", agent)
		episodes = slices.DeleteFunc(episodes, func(s episode.Segment) bool { return s.End == episode.Fatal })
		own := 0
		for i, s := range episodes {
			batch := episode.Batch{Producer: agent, Agent: agent, Mode: episode.Monitor, Sequence: uint64(i + 1), Segments: []episode.Segment{s}}
			if len(must(watcher.Observe(t.Context(), 1, &batch))) > 0 && i >= calibrating {
				own++
			}
		}
		if level := watcher.Agents()[slices.Index(agents, agent)].Level; level.CalibratedOn != api.OnAgent {
			t.Fatalf("%s has the level %+v", agent, level)
		}
		check(agent, own, len(episodes)-calibrating)
		alarms, passed = alarms+own, passed+len(episodes)-calibrating
	}
	check("all", alarms, passed)
}

func TestDatasetsTheOfferedChangesHalveTheRisk(t *testing.T) {
	for _, task := range []string{"lunar", "bipedal"} {
		m := trained(t, task)
		_, episodes := dataSet(t, task, "bad", "better")
		var counts struct{ states, directed, familiar, helped, changes, halved int }
		for _, s := range episodes {
			for step := s.Steps() - 1; step >= max(s.Steps()-100, 0); step -= 9 {
				e := explain(m, spec.Query{}, s.States.Row(step)...)
				if *e.Risk < 0.01 {
					continue
				}
				before := counts.changes
				for _, f := range e.TopFeatures {
					if f.ToHalve != nil {
						moved := slices.Clone(s.States.Row(step))
						moved[slices.Index(m.Settings().Features, f.Name)] += float32(*f.ToHalve)
						left := *explain(m, spec.Query{}, moved...).Risk / *e.Risk
						isFlag := math.Abs(*f.ToHalve) == 1 // a leg's contact has no values between, so it may leave less
						counts.changes++
						if math.Abs(left-0.5) <= 0.101 || isFlag && left <= 0.5 {
							counts.halved++
						}
					}
				}
				if counts.states++; e.Direction != nil {
					counts.directed++
				}
				if e.Familiar {
					counts.familiar++
					counts.helped += min(counts.changes-before, 1)
				}
			}
		}
		t.Logf("%s: %+v", task, counts)
		if counts.halved < counts.changes || counts.directed < counts.states*9/10 || counts.helped <= counts.familiar/3 {
			t.Errorf("%s: too few directions or changes are offered, or too few leave 40%% to 60%% of the risk", task)
		}
	}
}

// BenchmarkExplain gives default explanations for every state of three agents, on all cores.
func BenchmarkExplain(b *testing.B) {
	for _, task := range []string{"bipedal", "lunar"} {
		b.Run(task, func(b *testing.B) {
			m := trained(b, task)
			_, episodes := dataSet(b, task, agents...)
			states := episode.Rows{Width: m.Graph().Width()}
			for _, s := range episodes {
				states.Values = append(states.Values, s.States.Values...)
			}
			for b.Loop() {
				must(m.Explain(b.Context(), forecast.States{Rows: states}, spec.Query{}))
			}
			b.ReportMetric(float64(b.N*states.Len())/b.Elapsed().Seconds(), "states/s")
		})
	}
}

package train

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/policy/rollout"
	"github.com/brink-rl/brink/pkg/policy/trained"
	"github.com/brink-rl/brink/pkg/rule"
)

func recorder(t *testing.T, fatal string) *Recorder {
	t.Helper()
	compiled, err := rule.Compile(fatal, rule.Names{Numbers: append([]string{"x", "y", "z"}, endNames...)})
	if err != nil {
		t.Fatal(err)
	}
	return &Recorder{fatal: compiled}
}

func TestOnlyTheRuleMakesAnEndFatal(t *testing.T) {
	e := rollout.Episode{States: [][]float64{{0, 0, 0}, {0, 0, 0}, {0, 9, 0}}, Rewards: []float64{3, -100}}
	for _, c := range []struct {
		rule       string
		terminated bool
		want       episode.End
	}{
		{"false", true, episode.Safe},
		{"terminated", false, episode.Truncated},
		{"terminated && !truncated && reward == -100", true, episode.Fatal},
		{"truncated && y == 9 && length == 2 && total_reward == -97", false, episode.Fatal},
	} {
		e.Terminated = c.terminated
		if got := recorder(t, c.rule).end(e); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestRecordedActionsAreThoseTaken(t *testing.T) {
	low, high := 10.0, 20.0
	choices := trained.Action{Type: trained.Discrete, N: 2, Start: -1}
	for _, c := range []struct {
		method string
		space  trained.Action
		choice []float64
		want   string
	}{
		{PAPI, trained.Action{Type: trained.Box, Low: []*float64{&low}, High: []*float64{&high}}, []float64{3}, "[20] []"},
		{PAPI, choices, []float64{1}, "[1] [0.5 0.5]"},
		{Experts, choices, []float64{-2, 5}, "[1] []"},
	} {
		e := rollout.Episode{States: [][]float64{{0, 0, 0}, {1, 1, 1}}, Actions: [][]float64{c.choice}, Rewards: []float64{1}}
		s := recorder(t, "false").segment("e", &start(t, c.method, c.space, rand.New(rand.NewPCG(1, 1))).Policy, e)
		if got := fmt.Sprint(s.Actions.Values, s.Probabilities.Values); got != c.want {
			t.Errorf("%s chose %v, recorded as %s; want %s", c.method, c.choice, got, c.want)
		}
	}
}

func TestLongEpisodesSpanBatches(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	policy := &start(t, PAPI, force, rng).Policy
	var segments []episode.Segment
	for i, e := range drift(policy, 2, 7, rng) {
		segments = append(segments, recorder(t, "true").segment(fmt.Sprint("e", i), policy, e))
	}
	var got strings.Builder
	for _, batch := range pack(segments, 25) { // five steps of five values
		for _, s := range batch {
			fmt.Fprintf(&got, "%s %d+%d %v; ", s.Episode, s.FirstStep, s.Steps(), s.End)
		}
		got.WriteString("| ")
	}
	if want := "e0 0+5 open; | e0 5+2 fatal; e1 0+3 open; | e1 3+4 fatal; | "; got.String() != want {
		t.Errorf("got  %s\nwant %s", got.String(), want)
	}
}

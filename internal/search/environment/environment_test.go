package environment_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/search/child"
	"github.com/brink-rl/brink/internal/search/environment"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

const (
	hello = `{"protocol":"brink-env","version":1,"observation":{"size":1},"action":{"type":"discrete","n":2}}`
	start = `{"observations":[[1]]}`
	step  = `{"observations":[[2]],"rewards":[5],"terminated":[true],"truncated":[false]}`
)

// collect runs against a program that gives these answers in turn, and returns
// the requests that it got.
func collect(t *testing.T, copies int, quota environment.Quota, answers ...string) ([]rollout.Episode, string, error) {
	t.Helper()
	const replay = `for answer; do read -r request || exit; printf '%s\n' "$request" >&2; printf '%s\n' "$answer"; done; read -r request`
	var requests strings.Builder
	env, err := environment.Open(t.Context(), append([]string{"sh", "-c", replay, "sh"}, answers...), copies, child.Options{Timeout: time.Minute, Stderr: &requests})
	if err != nil {
		return nil, "", err
	}
	actor := func(observation []float64, step int) (choice, action []float64) {
		return []float64{observation[0] / 10}, []float64{float64(step)}
	}
	episodes, err := env.Collect(t.Context(), actor, quota, rand.New(rand.NewPCG(1, 2)))
	env.Close()
	return episodes, requests.String(), err
}

// Copy 0 terminates at once and starts again, as steps are still wanted. Then it
// meets the environment's time limit, and copy 1 meets MaxSteps.
func TestTranscript(t *testing.T) {
	episodes, requests, err := collect(t, 2, environment.Quota{Steps: 3, MaxSteps: 3}, hello,
		`{"observations":[[1],[2]]}`,
		`{"observations":[[3],[4]],"rewards":[-1,-2],"terminated":[true,false],"truncated":[false,false]}`,
		`{"observations":[[5]]}`,
		`{"observations":[[6],[7]],"rewards":[-3,-4],"terminated":[false,false],"truncated":[true,false]}`,
		`{"observations":[[8]],"rewards":[-5],"terminated":[false],"truncated":[false]}`)
	if err != nil {
		t.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	want := fmt.Sprintf(`{"envs":2,"op":"open","protocol":"brink-env","version":1}
{"envs":[0,1],"op":"reset","seeds":[%d,%d]}
{"actions":[0,0],"envs":[0,1],"op":"step"}
{"envs":[0],"op":"reset","seeds":[%d]}
{"actions":[0,1],"envs":[0,1],"op":"step"}
{"actions":[2],"envs":[1],"op":"step"}
`, rng.Int32(), rng.Int32(), rng.Int32())
	if requests != want {
		t.Errorf("the requests were\n%swant\n%s", requests, want)
	}
	want = "[{[[1] [3]] [[0.1]] [-1] true} {[[2] [4] [7] [8]] [[0.2] [0.4] [0.7]] [-2 -4 -5] false} {[[5] [6]] [[0.5]] [-3] false}]"
	if got := fmt.Sprint(episodes); got != want {
		t.Errorf("the episodes are\n%s, want\n%s", got, want)
	}
}

func TestNonsenseIsNamed(t *testing.T) {
	for _, c := range []struct {
		line           int
		old, new, want string
	}{
		{0, hello, `Loading...`, `"Loading...", which is not JSON`},
		{0, hello, `{}`, `"protocol" is not "brink-env"`},
		{0, hello, `{"error":"no\u001b such level"}`, `failed at "open": "no\x1b such level"`},
		{0, `"version":1`, `"version":2`, "version 2 of the protocol"},
		{0, `"size":1`, `"size":100800`, "from 1 to 4096"},
		{0, `"size":1`, `"size":1,"names":["a","b"]`, "2 names"},
		{0, `"n":2`, `"n":0`, "0 dimensions or choices"},
		{1, `[[1]]`, `[[1],[1]]`, `"observations" has 2 entries, not 1`},
		{1, `[[1]]`, `[[1,2]]`, "an observation has 2 entries, not 1"},
		{1, `[[1]]`, `[[null]]`, "an observation has null as entry 0"},
		{1, `[[1]]`, `[["1"]]`, "cannot unmarshal string"},
		{2, `[5]`, `[NaN]`, "Its numbers must be finite"},
		{2, `[5]`, `[null]`, `"rewards" has null`},
		{2, `[5]`, `[1e200]`, "beyond"},
		{2, `"terminated"`, `"done"`, `"terminated" has 0 entries, not 1`},
		{2, `[true]`, `[false]`, "ended before it answered"},
	} {
		answers := []string{hello, start, step}
		answers[c.line] = strings.Replace(answers[c.line], c.old, c.new, 1)
		if _, _, err := collect(t, 1, environment.Quota{Episodes: 1, MaxSteps: 9}, answers...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %q", c.new, err, c.want)
		}
	}
}

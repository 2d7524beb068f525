package rule_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/pkg/rule"
)

var (
	names = rule.Names{Numbers: []string{"x", "Reward", "terminated", "o:Age", "obs[1]", "state.speed", "count", "absent"}, Texts: []string{"outcome"}}
	row   = rule.Row{Numbers: []float64{-3, float64(float32(0.1)), 1, 70, 4, 5, 6, math.NaN()}, Texts: []string{"crash"}}
)

func TestValues(t *testing.T) {
	for source, want := range map[string]float64{
		"abs(x) * 2 + 1":                   7,
		"hypot(x, obs[1])":                 5,
		"max(x, 1, state.speed)":           5,
		"-x ** 2":                          -9,
		"1 / 2":                            0.5,
		"reward == 0.1 && reward <= 0.1":   1,
		"terminated && x < 0":              1,
		"terminated == true and not false": 1,
		"terminated == True":               1,
		"!terminated || count > 6":         0,
		"-4 < x < -2":                      1,
		`col("o:Age") > 65 ? 10 : 20`:      10,
		`outcome == "crash"`:               1,
		`outcome != 'crash'`:               0,
		"absent > 0 || absent != 0":        0,
		"cos(pi)":                          -1,
	} {
		compiled, err := rule.Compile(source, names)
		if err != nil {
			t.Error(err)
		} else if got := compiled.Value(row); got != want {
			t.Errorf("%s = %v, want %v", source, got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		"speed > 1":     `nothing is called "speed". The names are ["x"`,
		"x >":           "at character 3",
		"x = 1":         "at character 3",
		"outcome > 1":   "holds text",
		`"o:Age" > 1`:   `write col("o:Age")`,
		"sinh(x)":       `there is no function "sinh"`,
		"abs(x, x)":     "one argument",
		"1..1000000000": `the operator ".." is not allowed`,
		"[x, x]":        "only numbers",
		strings.Repeat("x+", rule.MaxBytes) + "x":                       "the limit is 4096",
		strings.Repeat("(0 < ", 60) + "x" + strings.Repeat(" < 1)", 60): "too deeply nested",
	} {
		if _, err := rule.Compile(source, names); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %.200v, want %s", source, err, want)
		}
	}
}

func TestMentions(t *testing.T) {
	if got := rule.Mentions(`abs(angle) > 1 || col("a b") > info.cost`); !slices.Equal(got, []string{"angle", "a b", "info.cost"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`abs(x) > 1 ? outcome == "a" : -obs[1]`)
	f.Fuzz(func(t *testing.T, source string) {
		if compiled, err := rule.Compile(source, names); err == nil && compiled.Matches(row) && compiled.Value(row) == 0 {
			t.Error("zero is true")
		}
	})
}

func Example() {
	fatal, _ := rule.Compile("terminated && length < 500", rule.Names{Numbers: []string{"terminated", "length"}})
	fmt.Println(fatal.Matches(rule.Row{Numbers: []float64{1, 212}}), fatal.Matches(rule.Row{Numbers: []float64{1, 500}}))
	// Output: true false
}

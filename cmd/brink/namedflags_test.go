package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/pkg/spec"
)

func TestARuleMayHaveAName(t *testing.T) {
	for value, want := range map[string]spec.Cause{
		"x == 1":                   {Rule: "x == 1"},
		"x<=1":                     {Rule: "x<=1"},
		"x!=1 && y>=2":             {Rule: "x!=1 && y>=2"},
		`note == "a=b"`:            {Rule: `note == "a=b"`},
		"crash=reward<=-100":       {Name: "crash", Rule: "reward<=-100"},
		"lost grip = grip==0":      {Name: "lost grip", Rule: "grip==0"},
		"off-screen=1 < abs(x)":    {Name: "off-screen", Rule: "1 < abs(x)"},
		"stop=truncated_by_safety": {Name: "stop", Rule: "truncated_by_safety"},
	} {
		if got, err := parseCauses("fatal", []string{value}); err != nil || got[0] != want {
			t.Errorf("%s: got %q, %v", value, got, err)
		}
	}
	// As named rules, these would match every episode.
	for _, value := range []string{"reward=-100", "done = true", `outcome="crash"`, "x=1 && y > 2", "x=<1", "x="} {
		if _, err := parseCauses("fatal", []string{value}); err == nil || !strings.Contains(err.Error(), "compare with ==") {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestModelFlagsBecomeSettings(t *testing.T) {
	var f modelFlags
	var cmd cobra.Command
	f.register(&cmd)
	err := cmd.ParseFlags(strings.Fields("--risky hot=t>9 --risky x>1 --risky hot=u>9 --risky cost=cost>0 --group v=vx,vy --history 8 --seed 5"))
	if err != nil {
		t.Fatal(err)
	}
	s, err := f.apply(spec.Settings{Causes: []spec.Cause{{Name: "old", Rule: "true"}}})
	const want = "x>1 [{hot (t>9) || (u>9)} {cost cost>0}] [{v [vx vy]}] 8 5 <nil>\n"
	if got := fmt.Sprintln(s.Risky, s.Causes, s.Groups, s.History, s.Seed, err); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestAStateIsMatchedByName(t *testing.T) {
	for _, text := range []string{"1,2", "[1. 2.]", "v=2,x=1", "v = 2  x = 1", `{"v": 2, "x": 1}`, "{'v': 2, 'x': 1}"} {
		if got, err := parseState(text, []string{"x", "v"}); err != nil || !slices.Equal(got, []float32{1, 2}) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"v=2,y=1", "v=2,1", `{"x": 1}`} {
		if got, err := parseState(text, []string{"x", "v"}); err == nil {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

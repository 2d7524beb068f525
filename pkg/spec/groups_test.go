package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/brink-rl/brink/pkg/spec"
)

func TestNamesShowGroups(t *testing.T) {
	for features, want := range map[string]string{
		"obs_0 obs_1 obs_2":               "[]",
		"x y leg_1":                       "[]",
		"obs_0_0 obs_1_0":                 "[]",
		"obs_0_0 obs_0_1 obs_1_0 obs_1_1": "[{obs_0 [obs_0_0 obs_0_1]} {obs_1 [obs_1_0 obs_1_1]}]",
		"pose[0] grip_1 pose[1] fuel":     "[{pose [pose[0] pose[1]]} {grip_1 [grip_1]} {fuel [fuel]}]",
	} {
		schema, err := spec.Compile(spec.Settings{Features: strings.Fields(features)})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(schema.Groups()); got != want {
			t.Errorf("%s: groups %s, want %s", features, got, want)
		}
	}
}

func TestChosenGroupsReplaceThoseOfTheNames(t *testing.T) {
	chosen := []spec.Group{{Name: "first", Features: []string{"a_0", "b_0"}}}
	schema, err := spec.Compile(spec.Settings{Features: []string{"a_0", "a_1", "b_0", "b_1"}, Groups: chosen})
	if err != nil || fmt.Sprint(schema.Groups()) != fmt.Sprint(chosen) {
		t.Errorf("groups %v, error %v", schema.Groups(), err)
	}
}

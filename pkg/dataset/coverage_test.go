package dataset_test

import (
	"testing"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func TestTooFewSurvivals(t *testing.T) {
	// A cohort is episodes of one end, whose lengths run from shortest to longest in turn.
	type cohort struct {
		count, shortest, longest int
		end                      episode.End
	}
	const fatal, safe, truncated = episode.Fatal, episode.Safe, episode.Truncated
	for _, c := range []struct {
		name    string
		horizon int
		cohorts []cohort
		want    bool
	}{
		{"survivors without a flag", 20, []cohort{{6, 4, 8, fatal}, {18, 4, 8, truncated}}, true},
		{"even where most fail", 20, []cohort{{18, 4, 8, fatal}, {8, 4, 8, truncated}}, true},
		{"survivors with a flag", 20, []cohort{{6, 4, 8, fatal}, {18, 4, 8, safe}}, false},
		{"a horizon that the episodes outlast", 2, []cohort{{6, 4, 8, fatal}, {18, 4, 8, truncated}}, false},
		{"a goal task that fails at its limit", 50, []cohort{{60, 50, 50, fatal}, {40, 50, 50, truncated}}, true},
		{"a time limit that a few reach", 20, []cohort{{24, 6, 11, fatal}, {12, 12, 12, truncated}}, false},
		{"a time limit that hides most of the log", 20, []cohort{{10, 6, 11, fatal}, {40, 12, 12, truncated}}, true},
		{"a task that always fails, with a few episodes under way", 20, []cohort{{200, 6, 11, fatal}, {8, 1, 8, episode.Open}}, false},
		{"no failures", 20, []cohort{{18, 4, 8, truncated}}, false},
	} {
		var coverage dataset.Coverage
		for _, group := range c.cohorts {
			for i := range group.count {
				steps := group.shortest + i%(group.longest-group.shortest+1)
				e := &dataset.Episode{Segment: episode.Segment{States: episode.Rows{Width: 1, Values: make([]float32, steps+1)}, End: group.end}}
				if group.end == fatal {
					e.Failures = []spec.Failure{{At: steps}}
				}
				coverage.Add(e, c.horizon)
			}
		}
		if got := coverage.TooFewSurvivals(); got != c.want {
			t.Errorf("%s: got %t with %+v", c.name, got, coverage.Counts)
		}
	}
}

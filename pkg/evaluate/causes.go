package evaluate

import (
	"context"
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/dataset"
)

// scoreCauses judges the risk of each cause that the forecast knows or that a
// scored episode had. It returns nil where there is only one.
func scoreCauses(ctx context.Context, traces []*episodeTrace, known []string, options Options) []CauseScore {
	episodes := map[string]int{}
	for _, cause := range known {
		episodes[cause] = 0
	}
	for _, t := range traces {
		for cause := range t.causes {
			episodes[cause]++
		}
	}
	if len(episodes) < 2 {
		return nil
	}
	var scores []CauseScore
	for _, cause := range slices.Sorted(maps.Keys(episodes)) {
		own := tracesOf(traces, cause, slices.Index(known, cause))
		loss, _ := logLoss(own)
		scores = append(scores, CauseScore{cause, episodes[cause], rank(ctx, own, riskOf, options), loss})
	}
	return scores
}

// tracesOf returns the traces as they are for one cause, which has the given place
// among the forecast's, or -1. A failure of another cause rules this one out.
func tracesOf(traces []*episodeTrace, cause string, place int) []*episodeTrace {
	own := make([]*episodeTrace, len(traces))
	for i, t := range traces {
		own[i] = &episodeTrace{failsAt: -1}
		if t.causes[cause] {
			own[i].failsAt = t.failsAt
		}
		for s := range t.seen() {
			s.risk = 0
			if place >= 0 {
				s.risk = s.byCause[place]
			}
			if s.cause != cause {
				s.outcome = dataset.Survived
			}
			own[i].states = append(own[i].states, s)
		}
	}
	return own
}

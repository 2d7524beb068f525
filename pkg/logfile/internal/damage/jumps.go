package damage

import (
	"fmt"
	"math"

	"github.com/brink-rl/brink/pkg/episode"
)

// jumps counts each feature's changes by octave. A hard landing is the end of a
// tail of ever larger changes; a reset stands apart, above octaves that are empty.
type jumps struct {
	features []string
	changes  [][octaves]sighting
}

const (
	octaves     = 64 // from 2^-32 up
	leastOctave = 95 // the biased exponent of 2^-32
	emptyBand   = 3  // octaves, so that a jump is over eight times any other change
	ordinary    = 20 // changes below the band, at least, and for each jump
)

func newJumps(features []string) *jumps {
	return &jumps{features, make([][octaves]sighting, len(features))}
}

func (j *jumps) watch(s *episode.Segment) {
	for step := range s.Steps() {
		from, to := s.States.Row(step), s.States.Row(step+1)
		for f := range j.changes {
			if octave := int(math.Float32bits(to[f]-from[f])>>23&0xff) - leastOctave; octave > 0 {
				j.changes[f][min(octave, octaves-1)].add(s.Episode, s.FirstStep+int64(step))
			}
		}
	}
}

// apart returns the changes of a feature that stand far above all its others.
func (j *jumps) apart(feature int) (above sighting) {
	changes, below, empty := &j.changes[feature], 0, 0
	for _, seen := range changes {
		below += seen.count
	}
	for octave := octaves - 1; octave >= 0; octave-- {
		seen := changes[octave]
		switch {
		case seen.count == 0:
			empty++
		case above.count > 0 && empty >= emptyBand && below >= ordinary*above.count:
			return above
		case above.count == 0:
			above, below, empty = seen, below-seen.count, 0
		default:
			above.count, below, empty = above.count+seen.count, below-seen.count, 0
		}
	}
	return sighting{}
}

func (j *jumps) sign() string {
	var most sighting
	var name string
	for f := range j.changes {
		if seen := j.apart(f); seen.count > most.count {
			most, name = seen, j.features[f]
		}
	}
	if most.count == 0 {
		return ""
	}
	return fmt.Sprintf("%.60q jumps inside an episode at %d of its steps, over eight times as far as at any other (such as episode %.40q, step %d). "+
		"Unless it wraps around, a reset was logged as a step, or environments were mixed: see --done-column and --env-column", name, most.count, most.episode, most.step)
}

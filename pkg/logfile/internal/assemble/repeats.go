package assemble

import (
	"math"
	"math/bits"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// A row is a repeat if an earlier one has its episode's id, its step and its content.
// Sorting brings the two together. Where steps are not numbered, number does that first.

// hash digests a row's flags, states, action and reward. Further columns may
// differ in a repeat, as the time at which it was sent does.
func (d *decoder) hash(r *row) uint64 {
	h, reward := uint64(r.marks)+1, &d.fields[rewardField]
	for _, v := range r.values[:reward.offset+len(reward.Refs)] {
		h = mix(h, uint64(math.Float32bits(v)))
	}
	return h
}

func mix(h, v uint64) uint64 {
	high, low := bits.Mul64(h^v^0xa0761d6478bd642f, 0xe7037ed1a0b428db)
	return high ^ low
}

// recentRows is the least number of rows within which a writer may go back to the middle of an episode.
const recentRows = 1 << 15

// A numberer gives steps to the rows of a table that has ids but no step numbers.
type numberer struct {
	*decoder
	recent, older map[uint64]float64 // steps, by the hash of key and row
	lastKey       uint32
}

// number sets a row's step. Where the row cannot follow the one before, and equals an earlier
// one of its episode, the writer has gone back: it takes that one's step, and number returns true.
func (n *numberer) number(t *track, r *row, hash uint64) (wentBack bool) {
	state, name := n.state(r), mix(hash, uint64(t.key))
	breaks := t.flagged || t.closed
	if n.layout.Next != nil {
		breaks = breaks || episode.HashState(state) != t.next
		t.next = episode.HashState(n.next(r))
	} else if t.key != n.lastKey && hash != t.last {
		// Real numbers do not come back to where they started by chance.
		breaks = breaks || hash == t.opening && slices.ContainsFunc(state, func(v float32) bool { return float64(v) != math.Trunc(float64(v)) })
	}
	r.step, n.lastKey = t.lastStep+1, t.key
	switch {
	case t.numbered == 0:
		r.step = 0
	case breaks && hash == t.opening:
		r.step, wentBack = 0, true
	case breaks && n.layout.Next != nil:
		if r.step, wentBack = n.recent[name]; !wentBack {
			r.step, wentBack = n.older[name]
		}
		if !wentBack {
			r.step = t.numbered
		}
	}
	t.numbered, t.closed = max(t.numbered, r.step+1), t.flagged && !wentBack || n.lacksStep(r)
	if n.layout.Next != nil {
		if n.recent == nil || len(n.recent) == recentRows {
			n.recent, n.older = map[uint64]float64{}, n.recent
		}
		n.recent[name] = r.step
	}
	return wentBack
}

// withoutRepeats returns a reader of sorted rows that skips the repeats, and counts them.
func (s *sortedRows) withoutRepeats(read func(*row) error) func(*row) error {
	s.repeats = 0
	if s.layout.Step < 0 && !s.wentBack {
		return read
	}
	var last *row
	return func(r *row) error {
		for {
			if err := read(r); err != nil {
				return err
			}
			isTwice := last != nil && r.key == last.key && r.step == last.step
			if isTwice && s.hash(r) == s.hash(last) {
				s.repeats++
				continue
			}
			if isTwice && s.wentBack {
				// Two episodes have one id, and merely begin alike.
				retry := &Retry{Options: s.options}
				retry.Options.reusesIDs = true
				return retry
			}
			last = r
			return nil
		}
	}
}

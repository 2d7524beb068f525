// Package overlap tells whether two logs hold some of the same steps. It goes by
// their states alone, since names, ids, order and labels all change between
// versions of a log, and it allows for tasks that repeat themselves by chance.
package overlap

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// sketchSize is how many hashes of transitions an outline keeps.
const sketchSize = 1024

// A mark holds the hashes of one episode.
type mark struct {
	start   uint64 // of its first state
	path    uint64 // of its states, with a state that repeats the one before left out
	content uint64 // of its steps, with their actions and rewards, and of its end
}

// An Outliner makes the outline of a log from its segments. The zero value is ready for use.
type Outliner struct {
	marks     []mark
	open      map[string]*cursor // by name
	last      *cursor            // of the episode that began last
	fractions bool
	steps     int64

	sketch map[uint64]bool // true for a transition that occurs more than once
	bound  uint64          // if not 0, larger hashes have been dropped from the sketch
}

// A cursor is how far an episode has come.
type cursor struct {
	index         int
	state         uint64 // the hash of its last state
	states, steps uint64 // in its path, and in its content
	stem          uint64 // its path without the last state
	content       uint64 // without its end
	mayGoOn       bool
}

// Add takes the log's next segment. Episodes may be interleaved.
func (o *Outliner) Add(s *episode.Segment) { o.add(s, nil) }

// add calls onPath, if it is set, with each value that the episode's path takes.
func (o *Outliner) add(s *episode.Segment, onPath func(episode int, path uint64)) {
	c := o.cursorOf(s)
	m := &o.marks[c.index]
	for i := range s.States.Len() {
		state := hashRow(s.States.Row(i))
		if c.states == 0 || state != c.state {
			if c.states > 0 {
				o.note(mix(mix(c.state) + state))
			}
			c.stem, c.state = m.path, state
			m.path += placed(state, c.states)
			c.states++
			if onPath != nil {
				onPath(c.index, m.path)
			}
		}
		if i < s.Steps() {
			action, reward := s.Actions.Slice(i, i+1), episode.Rows{Width: 1, Values: s.Rewards}.Slice(i, i+1)
			c.content += placed(mix(mix(mix(state)+hashRow(action.Values))+hashRow(reward.Values)), c.steps)
			c.steps++
		}
	}
	m.content = c.content + mix(c.state+uint64(s.End))
	o.steps += int64(s.Steps())
	o.fractions = o.fractions || slices.ContainsFunc(s.States.Values, isFraction)
	c.mayGoOn = !s.IsLast()
	if !c.mayGoOn {
		delete(o.open, s.Episode)
	}
}

func (o *Outliner) cursorOf(s *episode.Segment) *cursor {
	if c := o.open[s.Episode]; c != nil {
		return c
	}
	if o.open == nil {
		o.open, o.sketch = map[string]*cursor{}, map[uint64]bool{}
	}
	o.last = &cursor{index: len(o.marks)}
	o.open[s.Episode] = o.last
	o.marks = append(o.marks, mark{start: hashRow(s.States.Row(0))})
	return o.last
}

func isFraction(v float32) bool { return float64(v) != math.Trunc(float64(v)) }

// note enters a transition in the sketch.
func (o *Outliner) note(hash uint64) {
	hash &^= 1
	if o.bound != 0 && hash > o.bound {
		return
	}
	_, seen := o.sketch[hash]
	o.sketch[hash] = seen
	if len(o.sketch) >= 2*sketchSize {
		o.bound = slices.Sorted(maps.Keys(o.sketch))[sketchSize-1]
		maps.DeleteFunc(o.sketch, func(hash uint64, _ bool) bool { return hash > o.bound })
	}
}

// The hashes are simple enough for NumPy, which computes them for imports.

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// placed returns a term of a sum that depends on the order of its terms.
func placed(hash, place uint64) uint64 { return mix(hash + mix(place+1)) }

var weights = func() (w [episode.MaxWidth]uint64) {
	for i := range w {
		w[i] = mix(uint64(i+1)) | 1
	}
	return w
}()

func hashRow(row []float32) (sum uint64) {
	for i, v := range row {
		sum += uint64(math.Float32bits(v)) * weights[i]
	}
	return mix(sum)
}

// An outline is an api.Outline, decoded.
type outline struct {
	marks     []mark
	sketch    []uint64
	fractions bool
}

func (o *Outliner) outline() outline {
	sketch := slices.Sorted(maps.Keys(o.sketch))
	sketch = sketch[:min(len(sketch), sketchSize)]
	for i, hash := range sketch {
		if o.sketch[hash] {
			sketch[i] |= 1
		}
	}
	return outline{o.marks, sketch, o.fractions}
}

// Outline returns the outline of the segments so far.
func (o *Outliner) Outline() api.Outline {
	plain := o.outline()
	encoded := api.Outline{Episodes: []byte{}, Transitions: []byte{}, Fractions: plain.fractions}
	for _, m := range plain.marks {
		for _, hash := range [...]uint64{m.start, m.path, m.content} {
			encoded.Episodes = binary.LittleEndian.AppendUint64(encoded.Episodes, hash)
		}
	}
	for _, hash := range plain.sketch {
		encoded.Transitions = binary.LittleEndian.AppendUint64(encoded.Transitions, hash)
	}
	return encoded
}

func decode(encoded api.Outline) (outline, error) {
	const word, markBytes = 8, 24
	o := outline{fractions: encoded.Fractions}
	if len(encoded.Episodes) == 0 || len(encoded.Episodes)%markBytes != 0 {
		return o, errors.New("episodes must hold 24 bytes for each of at least one episode")
	}
	if len(encoded.Transitions)%word != 0 || len(encoded.Transitions) > word*sketchSize {
		return o, errors.New("transitions must hold at most 1,024 hashes of 8 bytes")
	}
	read := binary.LittleEndian.Uint64
	for b := range slices.Chunk(encoded.Episodes, markBytes) {
		o.marks = append(o.marks, mark{read(b), read(b[word:]), read(b[2*word:])})
	}
	for b := range slices.Chunk(encoded.Transitions, word) {
		o.sketch = append(o.sketch, read(b))
	}
	slices.Sort(o.sketch)
	return o, nil
}

// Begun returns the stems that a log begins with.
func Begun(log episode.Source, stems []api.Stem) ([]api.Stem, error) {
	begun := make([]bool, len(stems))
	check := func(episode int, path uint64) {
		for i, stem := range stems {
			// A stem without states has the path 0.
			begun[i] = begun[i] || stem.Episode == episode && (stem.Path == path || stem.Path == 0)
		}
	}
	var o Outliner
	err := log(func(_ uint64, batch *episode.Batch) error {
		for i := range batch.Segments {
			o.add(&batch.Segments[i], check)
		}
		return nil
	})
	var found []api.Stem
	for i, stem := range stems {
		if begun[i] {
			found = append(found, stem)
		}
	}
	return found, err
}

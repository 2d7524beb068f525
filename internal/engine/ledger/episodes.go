package ledger

import (
	"cmp"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// MaxPositions is the number of stream positions that are listed for an episode.
const MaxPositions = 128

// An Episode is what the ledger knows of one, over all its segments.
type Episode struct {
	Ordinal   int64        `json:"ordinal"` // its place among the model's episodes, from 0
	Producer  string       `json:"producer"`
	Name      string       `json:"episode"`
	Agent     string       `json:"agent"`
	Mode      episode.Mode `json:"mode"` // of its latest segment
	End       episode.End  `json:"end"`
	FirstStep int64        `json:"first_step"`
	LastStep  int64        `json:"last_step"`
	Steps     int64        `json:"steps"`
	Return    float64      `json:"return"` // the sum of its logged rewards

	// Positions lists the first MaxPositions stream positions that hold its
	// segments. Any others lie between the last of those and LastPosition.
	Positions    []uint64 `json:"-"`
	LastPosition uint64   `json:"-"`

	state []float32 // its last, while it may go on
	cause string    // of its end, where it is cut
	used  int64     // the ledger's clock at its last segment
}

// Episode returns the episode with the given ordinal, and false if it has been forgotten.
func (l *Ledger) Episode(ordinal int64) (Episode, bool) {
	e, ok := l.episodes.values[ordinal]
	if !ok {
		return Episode{}, false
	}
	return e.public(), true
}

// Episodes returns the remembered episodes by ordinal.
func (l *Ledger) Episodes() []Episode {
	episodes := make([]Episode, 0, len(l.episodes.values))
	for _, e := range l.episodes.values {
		episodes = append(episodes, e.public())
	}
	slices.SortFunc(episodes, byOrdinal)
	return episodes
}

func byOrdinal(a, b Episode) int { return cmp.Compare(a.Ordinal, b.Ordinal) }

// mayGoOn reports whether the episode is open or cut.
func (e *Episode) mayGoOn() bool { return len(e.state) > 0 }

// public returns a copy that later batches leave alone, since positions are only appended.
func (e *Episode) public() Episode {
	copied := *e
	copied.state, copied.cause, copied.used, copied.Positions = nil, "", 0, slices.Clip(e.Positions)
	return copied
}

func (l *Ledger) admit(position uint64, batch *episode.Batch, s *episode.Segment) Run {
	id := key{batch.Producer, s.Episode}
	e := l.open[id]
	follows := e != nil && e.LastStep == s.FirstStep && slices.Equal(e.state, s.States.Row(0))
	if !follows && (e != nil || s.FirstStep != 0) {
		l.counts.Fragments++
	}
	if e == nil {
		e = &Episode{Ordinal: l.begun, Producer: batch.Producer, Name: s.Episode, Agent: batch.Agent, FirstStep: s.FirstStep}
		l.begun++
		e.state = slices.Clone(s.States.Row(0))
		l.hold(e)
	}
	// A model that has not learned the last state cannot go on from its node.
	run := Run{s, e.Ordinal, follows && e.Mode.Learns() == batch.Mode.Learns(), e.End}

	e.Mode, e.LastStep, e.used = batch.Mode, s.FirstStep+int64(s.Steps()), l.clock
	e.Steps += int64(s.Steps())
	for _, reward := range s.Rewards {
		e.Return += float64(reward)
	}
	if position != e.LastPosition && len(e.Positions) < MaxPositions {
		e.Positions = append(e.Positions, position)
	}
	e.LastPosition = position
	copy(e.state, s.States.Row(s.Steps()))
	e.cause = s.Cause
	l.episodes.set(e.Ordinal, e)
	if e.End = s.End; s.IsLast() {
		l.close(e)
	}
	l.clock++
	return run
}

// hold enters an episode among those that may go on, and release takes it out.
func (l *Ledger) hold(e *Episode) {
	l.open[key{e.Producer, e.Name}] = e
	l.openBytes += e.bytes()
}

func (l *Ledger) release(e *Episode) {
	delete(l.open, key{e.Producer, e.Name})
	l.openBytes -= e.bytes()
}

// bytes is about what an episode takes while it may go on.
func (e *Episode) bytes() int {
	const overhead = 400
	return overhead + len(e.Producer) + len(e.Name) + len(e.Agent) + 4*len(e.state)
}

// close records that an episode cannot go on. One that was open is truncated.
func (l *Ledger) close(e *Episode) {
	l.release(e)
	e.End, e.state, e.cause = cmp.Or(e.End, episode.Truncated), nil, ""
	l.episodes.set(e.Ordinal, e)
}

// forgetEpisodes keeps to the limits, and returns the episodes that it has closed.
func (l *Ledger) forgetEpisodes() (abandoned []int64) {
	if l.openBytes > l.maxOpenBytes {
		abandoned = l.episodes.quietest(func(_ int64, e *Episode) (int64, bool) { return e.used, e.mayGoOn() })
		for _, ordinal := range abandoned {
			e := l.episodes.values[ordinal]
			if e.End == episode.Open {
				l.evicted++
			}
			l.close(e)
		}
	}
	if len(l.episodes.values)-len(l.open) > MaxEpisodes {
		for _, ordinal := range l.episodes.quietest(func(_ int64, e *Episode) (int64, bool) { return e.used, !e.mayGoOn() }) {
			l.episodes.remove(ordinal)
		}
	}
	return abandoned
}

// Package ledger turns a stream of batches into unbroken runs of episodes. It
// drops batches that were sent twice, notices segments that do not continue
// their episode, mends final states that are really resets, and remembers where
// in the stream recent episodes are.
//
// All it does, forgetting included, depends on the order of the log alone.
package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/damage"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// When the ledger holds more than one of these, it forgets the quarter that has been silent for longest.
const (
	MaxProducers = 250_000 // not counting log files, which are kept for good
	MaxEpisodes  = 50_000  // that have ended
	// MaxOpenBytes is for the episodes that may go on, cut ones included: about a
	// million with small states. An open one that is forgotten counts as truncated.
	MaxOpenBytes = 512 << 20
)

// A Ledger must be made by New.
type Ledger struct {
	counts    api.Counts
	begun     int64 // episodes
	clock     int64 // counts admitted segments
	producers table[string, *producer]
	fleeting  int // producers that are no log file
	episodes  table[int64, *Episode]
	open      map[key]*Episode // those that may go on
	openBytes int
	evicted   int64
	damage    table[string, api.Damage]

	maxProducers, maxOpenBytes int
}

type key struct{ producer, name string }

// A Run is an admitted segment.
type Run struct {
	*episode.Segment
	Ordinal int64 // of its episode
	// Continues says that the first state repeats the last of the episode's
	// previous run. Otherwise no transition leads to it.
	Continues bool
	// Retracts is the end that the episode was given where its log was cut, or Open.
	Retracts episode.End
}

// Fresh returns the index of the first state that no earlier run has held.
func (r Run) Fresh() int {
	if r.Continues {
		return 1
	}
	return 0
}

// FreshStates returns the states that no earlier run has held.
func (r Run) FreshStates() episode.Rows { return r.States.Slice(r.Fresh(), r.States.Len()) }

func New() *Ledger {
	return &Ledger{
		producers: newTable[string, *producer](), episodes: newTable[int64, *Episode](), open: map[key]*Episode{},
		damage: newTable[string, api.Damage](), maxProducers: MaxProducers, maxOpenBytes: MaxOpenBytes,
	}
}

func (l *Ledger) Counts() api.Counts { return l.counts }

// Evicted returns how many open episodes were given up on because there were too many.
func (l *Ledger) Evicted() int64 { return l.evicted }

// Admit enters a checked batch that the stream holds at the given position. It
// returns a run for each segment, or none for a duplicate, and the ordinals of
// the open episodes that it has given up on.
func (l *Ledger) Admit(position uint64, batch *episode.Batch) (runs []Run, abandoned []int64) {
	p := l.firstSight(batch)
	if p == nil {
		if !batch.More {
			l.counts.Duplicates++
		}
		return nil, nil
	}
	mends := l.watchFinals(p, batch)
	runs = make([]Run, len(batch.Segments))
	for i := range batch.Segments {
		runs[i] = l.admit(position, batch, &batch.Segments[i])
		if mends {
			runs[i].Segment = damage.Mend(runs[i].Segment)
		}
		abandoned = append(abandoned, l.forgetEpisodes()...)
	}
	return runs, abandoned
}

// watchFinals reports whether the producer logs resets as its final states.
func (l *Ledger) watchFinals(p *producer, batch *episode.Batch) bool {
	was := p.finals.AreResets()
	p.finals.Watch(batch.Segments)
	sign := api.Damage{Producer: batch.Producer, Agent: batch.Agent, Kind: api.ResetAsFinal}
	if p.finals.AreResets() {
		sign.Message = p.finals.String()
	}
	if was || sign.Message != "" {
		l.Note(sign)
	}
	return sign.Message != ""
}

// Runs reads a whole source, and calls each with every run and the batch that it came in.
func Runs(source episode.Source, each func(*episode.Batch, Run) error) error {
	l := New()
	return source(func(position uint64, batch *episode.Batch) error {
		runs, _ := l.Admit(position, batch)
		for _, run := range runs {
			if err := each(batch, run); err != nil {
				return err
			}
		}
		return nil
	})
}

// A table is a map that knows which keys have been set or deleted since it was last written.
type table[K cmp.Ordered, V any] struct {
	values  map[K]V
	unsaved map[K]bool // true where a follower may hold the key
}

func newTable[K cmp.Ordered, V any]() table[K, V] { return table[K, V]{map[K]V{}, map[K]bool{}} }

func (t table[K, V]) set(key K, value V) {
	if _, listed := t.unsaved[key]; !listed {
		_, t.unsaved[key] = t.values[key]
	}
	t.values[key] = value
}

func (t table[K, V]) remove(key K) {
	delete(t.values, key)
	if held, listed := t.unsaved[key]; listed && !held {
		delete(t.unsaved, key)
	} else {
		t.unsaved[key] = true
	}
}

// quietest returns the keys of the quarter of the candidates that were used longest ago.
func (t table[K, V]) quietest(used func(K, V) (clock int64, candidate bool)) []K {
	byClock := map[int64]K{}
	for key, value := range t.values {
		if clock, ok := used(key, value); ok {
			byClock[clock] = key
		}
	}
	var keys []K
	for _, clock := range slices.Sorted(maps.Keys(byClock))[:len(byClock)/4] {
		keys = append(keys, byClock[clock])
	}
	return keys
}

package ledger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/damage"
	"github.com/brink-rl/brink/pkg/episode"
)

// maxSpans bounds the memory of a producer that keeps skipping sequences. Past
// it the oldest span is forgotten: a very late repeat would be counted again,
// but a very late first arrival is never dropped.
const maxSpans = 1024

type producer struct {
	seen []span // ascending, and none touches the next
	used int64  // the ledger's clock at its last batch

	finals damage.Finals

	// A log file has these.
	bookmark *episode.Bookmark
	versions []uint64
	strays   []uint64 // where the latest loads that have lost a race would have gone on from
}

// A span is a half-open range of slots. Each sequence has episode.MaxParts
// slots, and its last part fills the rest of them.
type span struct{ from, to uint64 }

// firstSight records a batch, and returns its producer if it is new.
func (l *Ledger) firstSight(batch *episode.Batch) *producer {
	if batch.Bookmark != nil && !l.follows(batch) {
		return nil
	}
	slots := span{batch.Sequence*episode.MaxParts + uint64(batch.Part), (batch.Sequence + 1) * episode.MaxParts}
	if batch.More {
		slots.to = slots.from + 1
	}
	p, known := l.producers.values[batch.Producer]
	if !known {
		p = &producer{}
	}
	missing := p.missing()
	if !p.add(slots) {
		return nil
	}
	p.used = l.clock
	if batch.Bookmark != nil {
		p.mark(batch.Bookmark)
	} else {
		l.counts.Gaps = addGaps(l.counts.Gaps, p.missing()-missing)
	}
	l.producers.set(batch.Producer, p)
	if !known && isFleeting(batch.Producer) {
		l.fleeting++
		l.forgetProducers()
	}
	return p
}

// Held returns how many of a producer's batches, from 1 on without a gap, have been seen whole.
func (l *Ledger) Held(id string) uint64 {
	p := l.producers.values[id]
	if p == nil || len(p.seen) == 0 || p.seen[0].from != episode.MaxParts {
		return 0
	}
	return p.seen[0].to/episode.MaxParts - 1
}

// addGaps keeps the count in range whatever sequences producers invent.
func addGaps(gaps, more int64) int64 { return min(max(gaps+more, 0), episode.MaxCount) }

func isFleeting(producer string) bool { return !strings.HasPrefix(producer, episode.LoadPrefix) }

func (l *Ledger) forgetProducers() {
	if l.fleeting <= l.maxProducers {
		return
	}
	for _, id := range l.producers.quietest(func(id string, p *producer) (int64, bool) { return p.used, isFleeting(id) }) {
		l.producers.remove(id)
		l.fleeting--
	}
}

// add reports whether none of the slots had been seen, and if so records them.
func (p *producer) add(s span) bool {
	// The first span that ends after s starts.
	i, _ := slices.BinarySearchFunc(p.seen, s.from+1, func(other span, at uint64) int { return cmp.Compare(other.to, at) })
	if i < len(p.seen) && p.seen[i].from < s.to {
		return false
	}
	first, end := i, i
	if i > 0 && p.seen[i-1].to == s.from {
		first, s.from = i-1, p.seen[i-1].from
	}
	if i < len(p.seen) && p.seen[i].from == s.to {
		end, s.to = i+1, p.seen[i].to
	}
	p.seen = slices.Replace(p.seen, first, end, s)
	p.seen = p.seen[max(0, len(p.seen)-maxSpans):]
	return true
}

// missing returns how many whole sequences from 1 up to the highest have not been seen.
func (p *producer) missing() int64 {
	count, next := uint64(0), uint64(1)
	for _, s := range p.seen {
		count += max(s.from/episode.MaxParts, next) - next
		next = (s.to-1)/episode.MaxParts + 1
	}
	return int64(count)
}

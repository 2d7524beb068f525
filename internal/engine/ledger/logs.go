package ledger

import (
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// Logs returns the log files that have been loaded, wholly or in part, by producer.
func (l *Ledger) Logs() []api.Log {
	unfinished := map[string][]api.Unfinished{}
	for _, e := range slices.SortedFunc(maps.Values(l.open), func(a, b *Episode) int { return byOrdinal(*a, *b) }) {
		if !isFleeting(e.Producer) {
			unfinished[e.Producer] = append(unfinished[e.Producer], api.Unfinished{Name: e.Name, Step: e.LastStep, State: episode.HashState(e.state), End: e.End, Cause: e.cause})
		}
	}
	logs := []api.Log{}
	for _, id := range slices.Sorted(maps.Keys(l.producers.values)) {
		if p := l.producers.values[id]; p.bookmark != nil {
			logs = append(logs, api.Log{
				Producer: id, Sequence: p.last(), Start: p.bookmark.Start, Digest: p.bookmark.To, Episodes: p.bookmark.Episodes,
				Versions: append([]uint64{}, p.versions...), Unfinished: append([]api.Unfinished{}, unfinished[id]...),
			})
		}
	}
	return logs
}

// maxStrays is how many of a file's ignored batches are remembered.
const maxStrays = 64

// follows reports whether a batch takes a log file up where the ledger has it.
// Of two loads that race to extend one file, only one does, and all the other's
// later batches stray. Any other batch may come after a gap, since a stream may
// have been trimmed, filtered or read in excerpts.
func (l *Ledger) follows(batch *episode.Batch) bool {
	p, mark := l.producers.values[batch.Producer], batch.Bookmark
	if p == nil || p.bookmark == nil {
		return true
	}
	isNext := batch.Sequence == p.last()+1 && mark.From == p.bookmark.To
	if isNext || batch.Sequence > p.last()+1 && !slices.Contains(p.strays, mark.From) {
		return true
	}
	if mark.To != p.bookmark.To && !slices.Contains(p.strays, mark.To) {
		p.strays = append(p.strays[max(0, len(p.strays)+1-maxStrays):], mark.To)
		l.producers.set(batch.Producer, p)
	}
	return false
}

// last returns the highest sequence that has been seen.
func (p *producer) last() uint64 {
	if len(p.seen) == 0 {
		return 0
	}
	return (p.seen[len(p.seen)-1].to - 1) / episode.MaxParts
}

func (p *producer) mark(bookmark *episode.Bookmark) {
	if p.bookmark = bookmark; bookmark.Whole {
		p.versions = append(p.versions, bookmark.To)
	}
}

package ledger

import (
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// A Log says how much of a log file a model holds: its first episodes, each
// to its end unless it is listed as unfinished.
type Log struct {
	Producer string `json:"producer"`
	Sequence uint64 `json:"sequence"` // of its last batch
	// Start, Digest and Episodes are those of the last batch's bookmark.
	Start    uint64 `json:"start"`
	Digest   uint64 `json:"digest"`
	Episodes uint64 `json:"episodes"`
	// Versions lists the digests that the whole file has had.
	Versions   []uint64     `json:"versions"`
	Unfinished []Unfinished `json:"unfinished"`
}

// Unfinished says where an episode stands that may go on.
type Unfinished struct {
	Name  string      `json:"episode"`
	Step  int64       `json:"step"`  // of its last state
	State uint64      `json:"state"` // its episode.HashState
	End   episode.End `json:"end"`   // unless it is open, what the cut was taken for
}

// Logs returns the log files that have been loaded, wholly or in part, by producer.
func (l *Ledger) Logs() []Log {
	unfinished := map[string][]Unfinished{}
	for _, e := range slices.SortedFunc(maps.Values(l.open), func(a, b *Episode) int { return byOrdinal(*a, *b) }) {
		if !isFleeting(e.Producer) {
			unfinished[e.Producer] = append(unfinished[e.Producer], Unfinished{e.Name, e.LastStep, episode.HashState(e.state), e.End})
		}
	}
	logs := []Log{}
	for _, id := range slices.Sorted(maps.Keys(l.producers.values)) {
		if p := l.producers.values[id]; p.bookmark != nil {
			logs = append(logs, Log{
				id, p.last(), p.bookmark.Start, p.bookmark.To, p.bookmark.Episodes,
				append([]uint64{}, p.versions...), append([]Unfinished{}, unfinished[id]...),
			})
		}
	}
	return logs
}

// follows reports whether a batch takes a log file up where the ledger has it.
// Of two loads that race to extend one file, only one does. Any batch may be a
// file's first, since a stream may have been trimmed or be read from its middle.
func (l *Ledger) follows(batch *episode.Batch) bool {
	p := l.producers.values[batch.Producer]
	return p == nil || p.bookmark == nil || batch.Bookmark.From == p.bookmark.To && batch.Sequence == p.last()+1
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

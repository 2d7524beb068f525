package assemble

import (
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
)

// A Piece is where the rows of one id start and stop in a table. It shows whether
// they go on in another file, as they do where a writer cuts its files by size.
type Piece struct {
	layout      *layout.Layout
	first, last float64 // step numbers
	from, to    uint64  // the hashes of the first state and of the last next state
	ended       bool
}

// Continues reports whether a piece takes up an earlier one of the same id. If
// the two cannot be one episode, it returns conflicts instead.
func (p *Piece) Continues(earlier *Piece) (continues, conflicts bool) {
	l, other := p.layout, earlier.layout
	hasIDs, hasSteps, hasNext := l.Episode != nil, l.Step >= 0, l.Next != nil
	switch {
	case hasIDs != (other.Episode != nil) || hasSteps != (other.Step >= 0) || hasNext != (other.Next != nil):
		return false, true
	case hasIDs && hasSteps:
		conflicts = p.first == earlier.first || p.ended && earlier.ended && p.first != earlier.last+1
		return !conflicts && p.first <= earlier.last+1 && earlier.first <= p.last+1, conflicts
	case earlier.ended:
		return false, hasIDs
	case !hasIDs && !hasEnds(l) && !hasEnds(other):
		// Each file is an episode.
		return false, false
	case hasNext:
		return p.from == earlier.to, false
	}
	return hasSteps && p.first == earlier.last+1, false
}

// IsEpisode reports whether the piece's id names an episode, and not an environment.
func (p *Piece) IsEpisode() bool { return p.layout.Episode != nil }

// extend adds a row to a piece.
func (p *Piece) extend(d *decoder, r *row) {
	if p.layout == nil {
		*p = Piece{layout: d.layout, first: r.step, last: r.step, from: episode.HashState(d.state(r))}
	}
	if p.layout.Episode != nil && p.layout.Step >= 0 {
		// The rows may come in any order.
		p.first, p.last, p.ended = min(p.first, r.step), max(p.last, r.step), p.ended || r.marks.ends()
		return
	}
	p.last, p.to, p.ended = r.step, episode.HashState(d.next(r)), r.marks.ends()
}

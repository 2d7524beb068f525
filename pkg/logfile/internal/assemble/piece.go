package assemble

import (
	"math"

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

	opening, digest uint64 // the hashes of the first row and of all
	earlier         *Piece // under the same id in an earlier table, until this one proves to begin with all of it
	// Repeats is that earlier piece from then on.
	Repeats *Piece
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

// Restarts reports whether a piece may be an earlier one written again: it has the
// same id and first row, and steps or flags by which a reading of both can tell.
func (p *Piece) Restarts(earlier *Piece) bool {
	return p.IsEpisode() && p.opening == earlier.opening && (p.layout.Step >= 0 || hasEnds(p.layout))
}

// IsUnderWay reports whether a table that flags the ends of episodes has none for this one.
func (p *Piece) IsUnderWay() bool { return hasEnds(p.layout) && !p.ended }

// IsEpisode reports whether the piece's id names an episode, and not an environment.
func (p *Piece) IsEpisode() bool { return p.layout.Episode != nil }

// extend adds a row to a piece.
func (p *Piece) extend(d *decoder, r *row, hash uint64) {
	if p.layout == nil {
		*p = Piece{layout: d.layout, first: r.step, last: r.step, from: episode.HashState(d.state(r)), opening: hash, earlier: p.earlier}
	}
	p.digest = mix(mix(p.digest, hash), math.Float64bits(r.step))
	if p.earlier != nil && p.digest == p.earlier.digest {
		p.Repeats, p.earlier = p.earlier, nil
	}
	if p.layout.Episode != nil && p.layout.Step >= 0 {
		// The rows may come in any order.
		p.first, p.last, p.ended = min(p.first, r.step), max(p.last, r.step), p.ended || r.marks.ends()
		return
	}
	p.last, p.to, p.ended = r.step, episode.HashState(d.next(r)), r.marks.ends()
}

package logfile

import (
	"github.com/cespare/xxhash/v2"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A digester follows a file's segments in order, and hashes their steps and ends.
//
// The digest of any part of a file is the sum of those hashes, so it does not
// depend on how the part was cut into batches or loads. It follows exactly those
// reading options that change the meaning. The further columns are left out:
// asking for one more does not make the steps new. Models store digests, so
// they must stay the same in every release.
type digester struct {
	begun  uint64 // episodes, the current one included
	inside bool   // the current episode has more segments
	seed   uint64 // of the current episode
	buffer wire.Writer
}

// next moves on to a segment. Its agent is the one that a column names, if any.
func (d *digester) next(agent string, s *episode.Segment) {
	if !d.inside {
		d.begun++
		d.buffer = d.buffer[:0]
		d.buffer.U64(d.begun)
		d.buffer.Text(agent)
		d.buffer.Text(s.Episode)
		d.seed = xxhash.Sum64(d.buffer)
	}
	d.inside = s.End == episode.Open
}

// from returns the digest of a segment's steps from the given step number on, and of its end.
func (d *digester) from(s *episode.Segment, step int64) (sum uint64) {
	for i := int(max(step-s.FirstStep, 0)); i < s.Steps(); i++ {
		d.begin(s.FirstStep + int64(i))
		for _, rows := range [...]episode.Rows{s.States, s.Actions, s.Probabilities, {Width: 1, Values: s.Rewards}} {
			d.buffer.F32s(rows.Slice(i, i+1).Values)
		}
		sum += xxhash.Sum64(d.buffer)
	}
	return sum + d.end(standing(s))
}

// end returns the digest of an episode's end, which is 0 while it is open.
func (d *digester) end(at api.Unfinished) uint64 {
	if at.End == episode.Open {
		return 0
	}
	d.begin(at.Step)
	d.buffer.U64(at.State)
	d.buffer.U8(uint8(at.End))
	d.buffer = append(d.buffer, at.Cause...)
	return xxhash.Sum64(d.buffer)
}

func (d *digester) begin(step int64) {
	d.buffer = d.buffer[:0]
	d.buffer.U64(d.seed)
	d.buffer.U64(uint64(step))
}

// standing returns where a segment leaves its episode.
func standing(s *episode.Segment) api.Unfinished {
	return api.Unfinished{Step: s.FirstStep + int64(s.Steps()), State: episode.HashState(s.States.Row(s.Steps())), End: s.End, Cause: s.Cause}
}

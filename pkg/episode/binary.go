package episode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/brink-rl/brink/internal/wire"
)

// ContentType is the media type of the binary encoding, which README.md lays out.
const ContentType = "application/vnd.brink.batch"

const (
	magic = "BRNK"
	// Version 2 adds causes. A batch without one is written as version 1, which every server reads.
	plainVersion, binaryVersion = 1, 2

	bookmarkBit = 0x80 // of the mode: a bookmark follows the agent
	cutBit      = 0x80 // of an end
	causeBit    = 0x40 // of an end: a cause follows
)

// AppendBinary appends the binary encoding of a batch that has passed Check.
// The error is always nil.
func (b *Batch) AppendBinary(to []byte) ([]byte, error) {
	w := wire.Writer(append(slices.Grow(to, b.Size()), magic...))
	if slices.ContainsFunc(b.Segments, func(s Segment) bool { return s.Cause != "" }) {
		w.U8(binaryVersion)
	} else {
		w.U8(plainVersion)
	}
	w.U8(withBit(uint8(b.Mode), bookmarkBit, b.Bookmark != nil))
	w.U8(b.Part)
	w.Bool(b.More)
	w.U64(b.Sequence)
	w.Text(b.Producer)
	w.Text(b.Agent)
	if b.Bookmark != nil {
		w = append(w, b.Bookmark.Encode()...)
	}
	w.U32(uint32(len(b.Segments)))
	for i := range b.Segments {
		b.Segments[i].write(&w)
	}
	return w, nil
}

func withBit(code, bit uint8, set bool) uint8 {
	if set {
		return code | bit
	}
	return code
}

// BookmarkBytes is the length of a bookmark's binary encoding.
const BookmarkBytes = 33

// Encode returns the bookmark's binary encoding.
func (m *Bookmark) Encode() []byte {
	var w wire.Writer
	for _, v := range [...]uint64{m.Start, m.From, m.To, m.Episodes} {
		w.U64(v)
	}
	w.Bool(m.Whole)
	return w
}

// DecodeBookmark reads what Encode returned. Fields that data is too short for are zero.
func DecodeBookmark(data []byte) *Bookmark {
	r := wire.NewReader(data)
	return &Bookmark{r.U64(), r.U64(), r.U64(), r.U64(), r.Bool()}
}

func (s *Segment) write(w *wire.Writer) {
	w.Text(s.Episode)
	w.U64(uint64(s.FirstStep))
	w.U8(withBit(withBit(uint8(s.End), cutBit, s.Cut), causeBit, s.Cause != ""))
	if s.Cause != "" {
		w.Text(s.Cause)
	}
	w.U32(uint32(s.Steps()))
	for _, rows := range s.matrices() {
		if len(rows.Values) == 0 {
			rows.Width = 0
		}
		w.U16(uint16(rows.Width))
		w.F32s(rows.Values)
	}
	w.U16(uint16(len(s.Columns)))
	for _, column := range s.Columns {
		w.Text(column.Name)
		w.F32s(column.Values)
	}
}

func (s *Segment) matrices() [4]Rows {
	return [4]Rows{s.States, s.Actions, s.Probabilities, {1, s.Rewards}}
}

// HashState returns a digest of a state, which is the same in every release.
func HashState(state []float32) uint64 {
	encoded := make([]byte, 0, 256)
	for _, v := range state {
		encoded = binary.LittleEndian.AppendUint32(encoded, math.Float32bits(v))
	}
	return xxhash.Sum64(encoded)
}

// Size returns the length of the binary encoding.
func (b *Batch) Size() int {
	size := b.headerSize()
	for i := range b.Segments {
		size += b.Segments[i].size()
	}
	return size
}

func (b *Batch) headerSize() int {
	size := 24 + len(b.Producer) + len(b.Agent)
	if b.Bookmark != nil {
		size += BookmarkBytes
	}
	return size
}

func (s *Segment) size() int {
	size := 25 + len(s.Episode)
	if s.Cause != "" {
		size += 2 + len(s.Cause)
	}
	for _, rows := range s.matrices() {
		size += 4 * len(rows.Values)
	}
	for _, column := range s.Columns {
		size += 2 + len(column.Name) + 4*len(column.Values)
	}
	return size
}

// UnmarshalBinary decodes a batch, which shares no memory with data and still needs Check.
func (b *Batch) UnmarshalBinary(data []byte) error {
	r := wire.NewReader(data)
	if string(r.Take(len(magic))) != magic {
		return errors.New(`not a binary batch: it does not start with "BRNK"`)
	}
	if version := r.U8(); r.Err() == nil && (version < plainVersion || version > binaryVersion) {
		return fmt.Errorf("the batch has format version %d, and this Brink reads up to version %d", version, binaryVersion)
	}
	*b = Batch{Mode: Mode(r.U8()), Part: r.U8(), More: r.Bool(), Sequence: r.U64(), Producer: r.Text(), Agent: r.Text()}
	if b.Mode&bookmarkBit != 0 {
		b.Mode, b.Bookmark = b.Mode&^bookmarkBit, DecodeBookmark(r.Take(BookmarkBytes))
	}
	count := r.U32()
	if count > MaxSegments {
		return errTooManySegments
	}
	for i := range count {
		b.Segments = append(b.Segments, readSegment(r))
		if r.Err() != nil {
			return fmt.Errorf("segments[%d]: %w", i, r.Err())
		}
	}
	return r.Finish()
}

func readSegment(r *wire.Reader) Segment {
	s := Segment{Episode: r.Text(), FirstStep: int64(r.U64()), End: End(r.U8())}
	if s.End&causeBit != 0 {
		s.Cause = r.Text()
	}
	s.End, s.Cut = s.End&^(cutBit|causeBit), s.End&cutBit != 0
	steps := int(r.U32())
	s.States = readRows(r, steps+1)
	s.Actions = readRows(r, steps)
	s.Probabilities = readRows(r, steps)
	rewards := readRows(r, steps)
	if rewards.Width > 1 {
		r.Failf("rewards has rows of %d values, not 1", rewards.Width)
	}
	s.Rewards = rewards.Values
	columns := r.U16()
	if columns > MaxColumns {
		r.Failf("%w", errTooManyColumns)
		return s
	}
	for range columns {
		s.Columns = append(s.Columns, Column{r.Text(), r.F32s(steps)})
	}
	return s
}

func readRows(r *wire.Reader, count int) Rows {
	width := int(r.U16())
	return Rows{width, r.F32s(count * width)}.Slice(0, count)
}

package assemble

import (
	"encoding/binary"
	"math"
)

// A record is a row as it is sorted: key, step, place, marks and values.
const (
	sortKeyBytes = 12
	headerBytes  = sortKeyBytes + 9
	runBytes     = 16 << 20
)

func (r *row) appendRecord(to []byte) []byte {
	// With these bits flipped, floats sort as their bytes do.
	step := math.Float64bits(r.step + 0)
	step ^= uint64(int64(step)>>63) | 1<<63
	to = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(to, r.key), step)
	to = append(binary.LittleEndian.AppendUint64(to, uint64(r.place)), byte(r.marks))
	for _, v := range r.values {
		to = binary.LittleEndian.AppendUint32(to, math.Float32bits(v))
	}
	return to
}

func (r *row) readRecord(record []byte) {
	step := binary.BigEndian.Uint64(record[4:])
	r.key, r.step = binary.BigEndian.Uint32(record), math.Float64frombits(step^(uint64(int64(^step)>>63)|1<<63))
	r.place, r.marks = int64(binary.LittleEndian.Uint64(record[sortKeyBytes:])), marks(record[headerBytes-1])
	for i := range r.values {
		r.values[i] = math.Float32frombits(binary.LittleEndian.Uint32(record[headerBytes+4*i:]))
	}
}

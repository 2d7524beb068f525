// Package wire reads and writes the little-endian values that Brink's binary
// formats are made of.
package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// A Writer is a byte slice that values are appended to.
type Writer []byte

func (w *Writer) U8(v uint8)    { *w = append(*w, v) }
func (w *Writer) U16(v uint16)  { *w = binary.LittleEndian.AppendUint16(*w, v) }
func (w *Writer) U32(v uint32)  { *w = binary.LittleEndian.AppendUint32(*w, v) }
func (w *Writer) U64(v uint64)  { *w = binary.LittleEndian.AppendUint64(*w, v) }
func (w *Writer) F64(v float64) { w.U64(math.Float64bits(v)) }

// Uint and Int write varints; Int is for values that are not negative.
func (w *Writer) Uint(v uint64) { *w = binary.AppendUvarint(*w, v) }
func (w *Writer) Int(v int64)   { w.Uint(uint64(v)) }

// Len writes the length of a list, for Reader.Len.
func (w *Writer) Len(n int) { w.Uint(uint64(n)) }

func (w *Writer) Bool(v bool) {
	if v {
		w.U8(1)
	} else {
		w.U8(0)
	}
}

// Text writes a string of at most 65,535 bytes after its length.
func (w *Writer) Text(s string) {
	w.U16(uint16(len(s)))
	*w = append(*w, s...)
}

// Bytes writes b after its length.
func (w *Writer) Bytes(b []byte) {
	w.Len(len(b))
	*w = append(*w, b...)
}

// F32s writes the values without their number.
func (w *Writer) F32s(values []float32) {
	b := w.extend(4 * len(values))
	for i, v := range values {
		binary.LittleEndian.PutUint32(b[4*i:], math.Float32bits(v))
	}
}

// F64s writes the values without their number.
func (w *Writer) F64s(values []float64) {
	b := w.extend(8 * len(values))
	for i, v := range values {
		binary.LittleEndian.PutUint64(b[8*i:], math.Float64bits(v))
	}
}

func (w *Writer) extend(n int) []byte {
	start := len(*w)
	*w = slices.Grow(*w, n)[:start+n]
	return (*w)[start:]
}

// A Reader takes values from the front of a byte slice. After its first error
// it returns only zeros, so callers check Err once for a whole record. It
// allocates no more than the data could fill.
type Reader struct {
	data []byte
	at   int
	err  error
}

func NewReader(data []byte) *Reader { return &Reader{data: data} }

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Failf records an error, unless there is one already.
func (r *Reader) Failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// Finish returns the first error, counting unread bytes as one.
func (r *Reader) Finish() error {
	if r.at < len(r.data) {
		r.Failf("%d bytes follow the end, at byte %d", len(r.data)-r.at, r.at)
	}
	return r.err
}

// Take returns the next n bytes, which alias the data, or nil after an error.
func (r *Reader) Take(n int) []byte {
	if n < 0 || n > len(r.data)-r.at {
		r.cutOff()
	}
	if r.err != nil {
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at]
}

func (r *Reader) cutOff() { r.Failf("the data is cut off at byte %d", len(r.data)) }

func (r *Reader) fixed(n int) uint64 {
	var b [8]byte
	copy(b[:], r.Take(n))
	return binary.LittleEndian.Uint64(b[:])
}

func (r *Reader) U8() uint8     { return uint8(r.fixed(1)) }
func (r *Reader) U16() uint16   { return uint16(r.fixed(2)) }
func (r *Reader) U32() uint32   { return uint32(r.fixed(4)) }
func (r *Reader) U64() uint64   { return r.fixed(8) }
func (r *Reader) F64() float64  { return math.Float64frombits(r.U64()) }
func (r *Reader) Bool() bool    { return r.U8() != 0 }
func (r *Reader) Int() int64    { return int64(r.Uint() & math.MaxInt64) }
func (r *Reader) Text() string  { return string(r.Take(int(r.U16()))) }
func (r *Reader) Bytes() []byte { return r.Take(r.Len()) }

func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.data[r.at:])
	if n <= 0 {
		r.cutOff()
	}
	if r.err != nil {
		return 0
	}
	r.at += n
	return v
}

// Len reads the length of a list whose items take at least a byte each.
func (r *Reader) Len() int {
	n := r.Uint()
	if n > uint64(len(r.data)-r.at) {
		r.cutOff()
		return 0
	}
	return int(n)
}

// Below reads an index into something of the given size. After an error the
// result is 0, which is no valid index if the size is 0 too.
func (r *Reader) Below(size int) int {
	v := r.Uint()
	if v >= uint64(size) {
		r.Failf("index %d before byte %d is not below %d", v, r.at, size)
		return 0
	}
	return int(v)
}

// F32s reads n values into a new slice, which is nil where n is 0.
func (r *Reader) F32s(n int) []float32 {
	b := r.Take(4 * n)
	if len(b) == 0 {
		return nil
	}
	values := make([]float32, n)
	if !cpu.IsBigEndian {
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(b)), b)
		return values
	}
	for i := range values {
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(b[4*i:]))
	}
	return values
}

// F64s fills values.
func (r *Reader) F64s(values []float64) {
	b := r.Take(8 * len(values))
	for i := range len(b) / 8 {
		values[i] = math.Float64frombits(binary.LittleEndian.Uint64(b[8*i:]))
	}
}

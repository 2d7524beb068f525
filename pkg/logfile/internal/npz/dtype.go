package npz

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
)

// A Kind is a family of NumPy types, by its letter.
type Kind byte

const (
	Other    Kind = 0 // objects, records, complex numbers and dates, none of which is read
	Bool     Kind = 'b'
	Signed   Kind = 'i'
	Unsigned Kind = 'u'
	Float    Kind = 'f'
	Bytes    Kind = 'S'
	Unicode  Kind = 'U'
)

// A Type is a NumPy dtype.
type Type struct {
	Kind      Kind
	Size      int // of one value, in bytes
	bigEndian bool
}

func parseType(descr string) Type {
	if len(descr) < 3 {
		return Type{}
	}
	size, _ := strconv.Atoi(descr[2:])
	t := Type{Kind(descr[1]), size, descr[0] == '>'}
	switch descr[1:] {
	case "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "f16":
		return t
	}
	if !t.IsText() || size < 1 || size > 4096 {
		return Type{}
	}
	if t.Kind == Unicode {
		t.Size *= 4
	}
	return t
}

// IsText reports whether the values are strings.
func (t Type) IsText() bool { return t.Kind == Bytes || t.Kind == Unicode }

// AppendFloats decodes a row of numbers.
func (t Type) AppendFloats(to []float32, row []byte) []float32 {
	if t == (Type{Float, 4, false}) {
		for ; len(row) >= 4; row = row[4:] {
			to = append(to, math.Float32frombits(binary.LittleEndian.Uint32(row)))
		}
		return to
	}
	for ; len(row) > 0; row = row[t.Size:] {
		to = append(to, float32(t.Number(row)))
	}
	return to
}

// Number decodes the first value of a row of numbers.
func (t Type) Number(row []byte) float64 {
	switch {
	case t.Kind == Signed:
		return float64(t.signed(row))
	case t.Kind != Float:
		return float64(t.bits(row[:t.Size]))
	case t.Size == 2:
		return Half(uint16(t.bits(row[:2])))
	case t.Size == 4:
		return float64(math.Float32frombits(uint32(t.bits(row[:4]))))
	case t.Size == 8:
		return math.Float64frombits(t.bits(row[:8]))
	}
	return extended(row)
}

// Text decodes the first value of a row. A whole number keeps all its digits.
func (t Type) Text(row []byte) string {
	switch t.Kind {
	case Bytes:
		return strings.TrimRight(string(row[:t.Size]), "\x00")
	case Unicode:
		var text strings.Builder
		for i := 0; i < t.Size; i += 4 {
			text.WriteRune(rune(t.bits(row[i : i+4])))
		}
		return strings.TrimRight(text.String(), "\x00")
	case Signed:
		return strconv.FormatInt(t.signed(row), 10)
	case Float:
		return strconv.FormatFloat(t.Number(row), 'f', -1, 64)
	}
	return strconv.FormatUint(t.bits(row[:t.Size]), 10)
}

func (t Type) bits(value []byte) uint64 {
	var word [8]byte
	if t.bigEndian {
		copy(word[8-len(value):], value)
		return binary.BigEndian.Uint64(word[:])
	}
	copy(word[:], value)
	return binary.LittleEndian.Uint64(word[:])
}

func (t Type) signed(row []byte) int64 {
	unused := 64 - 8*t.Size
	return int64(t.bits(row[:t.Size])<<unused) >> unused
}

// Half decodes an IEEE 754 binary16.
func Half(bits uint16) float64 {
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits>>10&31), float64(bits&1023)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}

// extended decodes a long double. NumPy gives one name to two formats: x86's 80
// bits with padding, where the leading bit of the significand is explicit, and
// binary128. Only the first is read; what cannot be it is NaN.
func extended(value []byte) float64 {
	significand, top := binary.LittleEndian.Uint64(value), binary.LittleEndian.Uint16(value[8:])
	exponent := int(top & 0x7fff)
	if exponent == 0x7fff || exponent != 0 && significand>>63 == 0 {
		return math.NaN()
	}
	return (1 - 2*float64(top>>15)) * math.Ldexp(float64(significand), exponent-16383-63)
}

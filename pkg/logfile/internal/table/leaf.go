package table

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/brink-rl/brink/pkg/logfile/internal/npz"
)

// A leaf reads one Parquet column, cell by cell.
type leaf struct {
	column *parquet.Column
	number func(parquet.Value) float64 // nil for text
	isTime bool

	pages          parquet.Pages
	page           parquet.Page
	values         parquet.ValueReader
	buffer, unread []parquet.Value
	row            int64 // of cell, from 1
	cell           []parquet.Value
}

func newLeaf(column *parquet.Column) *leaf {
	l := &leaf{column: column}
	switch column.Type().Kind() {
	case parquet.Boolean:
		l.number = func(v parquet.Value) float64 { return float64(v.Byte()) }
	case parquet.Int32:
		l.number = func(v parquet.Value) float64 { return float64(v.Int32()) }
	case parquet.Int64:
		l.number = func(v parquet.Value) float64 { return float64(v.Int64()) }
	case parquet.Float:
		l.number = func(v parquet.Value) float64 { return float64(v.Float()) }
	case parquet.Double:
		l.number = parquet.Value.Double
	}
	if logical := column.Type().LogicalType(); logical != nil {
		l.interpret(logical.Value)
	}
	return l
}

// interpret applies a logical type to the stored values.
func (l *leaf) interpret(logical format.LogicalTypeValue) {
	stored := l.number
	switch logical := logical.(type) {
	case *format.TimestampType, *format.DateType, *format.TimeType:
		l.isTime = true
	case *format.Float16Type:
		l.number = func(v parquet.Value) float64 {
			var bits [2]byte
			copy(bits[:], v.ByteArray())
			return npz.Half(binary.LittleEndian.Uint16(bits[:]))
		}
	case *format.IntType:
		if !logical.IsSigned {
			l.number = func(v parquet.Value) float64 {
				return float64(v.Uint64() & (math.MaxUint64 >> uint8(64-logical.BitWidth)))
			}
		}
	case *format.DecimalType:
		if stored == nil {
			stored = func(v parquet.Value) float64 { return twosComplement(v.ByteArray()) }
		}
		l.number = func(v parquet.Value) float64 { return stored(v) / math.Pow10(int(logical.Scale)) }
	}
}

func twosComplement(bigEndian []byte) float64 {
	n := new(big.Int).SetBytes(bigEndian)
	if len(bigEndian) > 0 && bigEndian[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bigEndian))))
	}
	value, _ := n.Float64()
	return value
}

// survey describes the column by its first cell that is not blank, and rewinds.
func (l *leaf) survey(column *Column, rows int64) error {
	defer l.rewind()
	for l.row < rows && column.Kind == Blank {
		if err := l.seek(l.row + 1); err != nil {
			return err
		}
		switch {
		case isNull(l.cell):
		case l.isTime:
			column.Kind = Text
		case l.number == nil:
			column.observe(l.text(l.cell))
		default:
			column.Kind, column.Shape = Numbers, l.shape()
		}
	}
	return nil
}

func (l *leaf) shape() []int {
	if !l.isList() {
		return nil
	}
	counts := make([]int, l.column.MaxRepetitionLevel())
	for _, value := range l.cell {
		for level := max(value.RepetitionLevel(), 1); level <= len(counts); level++ {
			counts[level-1]++
		}
	}
	return shapeOf(counts)
}

func (l *leaf) isList() bool { return l.column.MaxRepetitionLevel() > 0 }

func isNull(cell []parquet.Value) bool { return len(cell) == 0 || len(cell) == 1 && cell[0].IsNull() }

func (l *leaf) floats(cell []parquet.Value, to []float32) ([]float32, error) {
	if l.number == nil || isNull(cell) {
		return notation{}.appendFloats(to, l.text(cell))
	}
	for _, value := range cell {
		if value.IsNull() {
			to = append(to, nan)
		} else {
			to = append(to, float32(l.number(value)))
		}
	}
	return to, nil
}

// text returns a cell's first value, or "" if it is blank.
func (l *leaf) text(cell []parquet.Value) string {
	if len(cell) == 0 {
		return ""
	}
	if text := strings.TrimSpace(l.format(cell[0])); !isBlank(text) {
		return text
	}
	return ""
}

// format writes a value as text. A whole number keeps all its digits.
func (l *leaf) format(value parquet.Value) string {
	switch {
	case value.IsNull():
		return ""
	case l.number == nil && utf8.Valid(value.Bytes()):
		return string(value.Bytes())
	case l.number == nil:
		return "0x" + hex.EncodeToString(value.Bytes()) + " (bytes)"
	case value.Kind() == parquet.Int64 && math.Abs(l.number(value)) >= 1<<53:
		return strconv.FormatInt(value.Int64(), 10)
	}
	return strconv.FormatFloat(l.number(value), 'f', -1, 64)
}

// seek reads on to the cell of a row. A value of repetition level 0 starts a cell.
func (l *leaf) seek(row int64) error {
	for ; l.row < row; l.row++ {
		for l.cell = l.cell[:0]; ; l.unread = l.unread[1:] {
			if len(l.unread) == 0 {
				if err := l.fill(); errors.Is(err, io.EOF) && len(l.cell) > 0 {
					break
				} else if err != nil {
					return damagedParquet(err)
				}
			}
			value := l.unread[0]
			if len(l.cell) > 0 && value.RepetitionLevel() == 0 {
				break
			}
			if len(l.cell) == maxCellValues {
				// Far too wide to be a state, which is all that anyone needs to know.
				continue
			}
			l.cell = append(l.cell, value.Clone())
		}
	}
	return nil
}

// fill reads more values, or returns io.EOF.
func (l *leaf) fill() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if l.pages == nil {
		l.pages, l.buffer = l.column.Pages(), make([]parquet.Value, 256)
	}
	for {
		if l.values != nil {
			n, err := l.values.ReadValues(l.buffer)
			if l.unread = l.buffer[:n]; n > 0 {
				return nil
			} else if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			parquet.Release(l.page)
			l.page, l.values = nil, nil
		}
		if l.page, err = l.pages.ReadPage(); err != nil {
			return err
		}
		l.values = l.page.Values()
	}
}

func (l *leaf) rewind() {
	if l.page != nil {
		parquet.Release(l.page)
	}
	if l.pages != nil {
		l.pages.Close()
	}
	*l = leaf{column: l.column, number: l.number, isTime: l.isTime}
}

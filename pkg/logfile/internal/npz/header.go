package npz

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
)

// The header is a Python dict literal with these three keys.
var (
	descrKey   = regexp.MustCompile(`'descr':\s*'([^']*)'`)
	fortranKey = regexp.MustCompile(`'fortran_order':\s*True`)
	shapeKey   = regexp.MustCompile(`'shape':\s*\(([\d\s,L]*)\)`)
	digits     = regexp.MustCompile(`\d+`)
)

// readHeader reads the header of an .npy entry of the given size, and checks
// that the shape fits that size, so that nothing is allocated on its word alone.
func (a *Array) readHeader(size uint64) error {
	const maxHeaderBytes, maxValues = 1 << 16, 1 << 48
	var start [12]byte
	if _, err := io.ReadFull(a.data, start[:10]); err != nil {
		return damaged(err)
	}
	if string(start[:6]) != "\x93NUMPY" || start[6] < 1 || start[6] > 3 {
		return errors.New("it is not in NumPy's format, version 1 to 3")
	}
	prefix := 10
	if start[6] > 1 {
		prefix = 12
	}
	if _, err := io.ReadFull(a.data, start[10:prefix]); err != nil {
		return damaged(err)
	}
	length := binary.LittleEndian.Uint32(start[8:])
	if length > maxHeaderBytes {
		return fmt.Errorf("its header is over the limit of %d bytes", maxHeaderBytes)
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(a.data, header); err != nil {
		return damaged(err)
	}
	shape := shapeKey.FindSubmatch(header)
	if shape == nil {
		return damaged(errors.New("the header has no shape"))
	}
	values, bound := 1, 1
	for _, text := range digits.FindAll(shape[1], -1) {
		n, err := strconv.Atoi(string(text))
		if err != nil || n > maxValues/bound {
			return damaged(errors.New("the shape is impossibly large"))
		}
		a.Shape, values, bound = append(a.Shape, n), values*n, bound*max(n, 1)
	}
	a.fortran = fortranKey.Match(header)
	if descr := descrKey.FindSubmatch(header); descr != nil {
		a.Type = parseType(string(descr[1]))
	}
	if a.Type.Kind != Other && uint64(prefix)+uint64(length)+uint64(values)*uint64(a.Type.Size) != size {
		return damaged(fmt.Errorf("shape %v does not match its %d bytes", a.Shape, size))
	}
	return nil
}

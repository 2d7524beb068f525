// Package npz streams the arrays of a NumPy archive row by row, whatever their
// type and order. It never loads a pickle.
package npz

import (
	"archive/zip"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
)

// MaxArrays is the number of arrays that an archive may hold.
const MaxArrays = 4096

// An Archive is an open .npz file.
type Archive struct {
	Arrays []*Array // in the file's order
}

// An Array is read once, from its first row to its last.
type Array struct {
	Name  string
	Shape []int
	Type  Type

	fortran bool
	data    *bufio.Reader  // stands at the next row
	turned  *spool.File    // the data of a Fortran-order array
	ahead   *io.PipeReader // the data of a large one
	row     []byte
}

// Open reads the header of each array. It refuses an archive that would unpack
// to more than limit bytes.
func Open(r io.ReaderAt, size, limit int64) (*Archive, error) {
	zipped, err := zip.NewReader(r, size)
	if err != nil {
		return nil, errors.New("the .npz file is cut off or damaged: its table of contents is missing. Let its writer finish, or copy it again")
	}
	if len(zipped.File) > MaxArrays {
		return nil, fmt.Errorf("the archive has %d entries; the limit is %d", len(zipped.File), MaxArrays)
	}
	zipped.RegisterDecompressor(zip.Deflate, func(r io.Reader) io.ReadCloser {
		return flate.NewReader(bufio.NewReaderSize(r, 32<<10))
	})
	archive, room := &Archive{}, uint64(limit)
	for _, entry := range zipped.File {
		name, isArray := strings.CutSuffix(entry.Name, ".npy")
		if !isArray {
			continue
		}
		if entry.UncompressedSize64 > room {
			return nil, fmt.Errorf("array %q takes the archive past %d bytes unpacked, the limit for a file of this size. Save it uncompressed", name, limit)
		}
		room -= entry.UncompressedSize64
		array, err := openArray(name, entry)
		if err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
		archive.Arrays = append(archive.Arrays, array)
	}
	if len(archive.Arrays) == 0 {
		return nil, errors.New("the file is a zip archive with no NumPy arrays. Unpack it or, if it is a spreadsheet, save it as CSV")
	}
	return archive, nil
}

func openArray(name string, entry *zip.File) (*Array, error) {
	data, err := entry.Open()
	if err != nil {
		return nil, damaged(err)
	}
	a := &Array{Name: name, data: bufio.NewReaderSize(data, 16<<10)}
	return a, a.readHeader(entry.UncompressedSize64)
}

// Array returns the array of that name, or nil.
func (z *Archive) Array(name string) *Array {
	for _, array := range z.Arrays {
		if array.Name == name {
			return array
		}
	}
	return nil
}

// Close frees what the arrays spooled.
func (z *Archive) Close() error {
	for _, array := range z.Arrays {
		if array.turned != nil {
			array.turned.Close()
		}
		if array.ahead != nil {
			array.ahead.Close()
		}
	}
	return nil
}

// Len returns the number of rows. A scalar has one.
func (a *Array) Len() int {
	if len(a.Shape) == 0 {
		return 1
	}
	return a.Shape[0]
}

// Width returns the number of values in a row.
func (a *Array) Width() int {
	width := 1
	for i := 1; i < len(a.Shape); i++ {
		width *= a.Shape[i]
	}
	return width
}

// Next returns the next row, for Type to decode. It is valid until the next call.
func (a *Array) Next() ([]byte, error) {
	if a.row == nil {
		if err := a.start(); err != nil {
			return nil, fmt.Errorf("array %q: %w", a.Name, err)
		}
	}
	if _, err := io.ReadFull(a.data, a.row); err != nil {
		return nil, fmt.Errorf("array %q: %w", a.Name, damaged(err))
	}
	return a.row, nil
}

func (a *Array) start() error {
	const maxRowBytes = 16 << 20
	if a.Type.Kind == Other {
		return errors.New("it holds Python objects (a pickle) or records, which Brink never loads. Save it as an array of numbers")
	}
	if a.Width()*a.Type.Size > maxRowBytes {
		return fmt.Errorf("a row takes more than %d bytes", maxRowBytes)
	}
	a.row = make([]byte, a.Width()*a.Type.Size)
	if !a.fortran || a.Width() <= 1 {
		a.readAhead()
		return nil
	}
	var err error
	if a.turned, err = spool.Copy(a.data); err != nil {
		return damaged(err)
	}
	a.data = bufio.NewReader(newTransposer(a))
	return nil
}

// readAhead unpacks a large array on another core, a block before it is needed.
func (a *Array) readAhead() {
	const blockBytes = 256 << 10
	if a.Len()*len(a.row) < 16*blockBytes {
		return
	}
	reader, writer := io.Pipe()
	go func(packed io.Reader) {
		blocks := bufio.NewWriterSize(writer, blockBytes)
		_, err := blocks.ReadFrom(packed)
		writer.CloseWithError(cmp.Or(err, blocks.Flush()))
	}(a.data)
	a.ahead, a.data = reader, bufio.NewReaderSize(reader, blockBytes)
}

// Verify checks the checksum of an array that was read, which the archive
// does only on reaching its end.
func (a *Array) Verify() error {
	if a.row == nil {
		return nil
	}
	if _, err := io.Copy(io.Discard, a.data); err != nil {
		return fmt.Errorf("array %q: %w", a.Name, damaged(err))
	}
	return nil
}

func damaged(err error) error {
	// Not wrapped: an io.EOF here is damage, and no caller may take it for the end.
	return fmt.Errorf("the data is cut off or damaged (%s). Copy or write the file again", err.Error())
}

package table

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
)

// MaxUnpacked returns the number of bytes that a compressed file may unpack to.
func MaxUnpacked(size int64) int64 { return 256<<20 + 200*size }

var (
	// ErrNoRows is the error of an empty file.
	ErrNoRows     = errors.New("the file has no rows")
	errLongRecord = fmt.Errorf("a row is over the limit of %d MiB. Look for a quote that is never closed, or write shorter rows", MaxRecordBytes>>20)
)

// foreign lists the starts of formats that are not read, and what to do instead.
var foreign = map[string]string{
	"\x89HDF":                 "an HDF5 file. Convert it with the importers of the Python package (brink.importers)",
	"version https://git-lfs": "a Git LFS pointer, which stands in for the data. Fetch that with git lfs pull, or download the file itself",
	"<!DOCTYPE":               webPage,
	"<!doctype":               webPage,
	"\x93NUMPY":               "a single .npy array. Save the states with their episodes' ends, by numpy.savez",
	"\x80\x02":                pickle,
	"\x80\x03":                pickle,
	"\x80\x04":                pickle,
	"\x80\x05":                pickle,
	"ARROW1":                  arrow,
	"\xff\xff\xff\xff":        arrow,
	"\x28\xb5\x2f\xfd":        repack,
	"\xfd7zXZ":                repack,
	"BZh9":                    repack,
	"\x1f\x8b":                "compressed twice. Unpack it once",
}

const (
	pickle  = "a pickle, which Brink never loads. Save its arrays with numpy.savez"
	webPage = "a web page. Download the raw file, and not the page that shows it"
	arrow   = "an Arrow file. Save it as Parquet"
	repack  = "compressed, but not with gzip. Unpack it, or pipe it to standard input"
)

// A File is an open table.
type File struct {
	Table
	Format string

	content  io.Closer
	unpacked *spool.File
}

// A Content is a file that can be read at will.
type Content struct {
	*io.SectionReader
	io.Closer
}

// Open tells a file's format by its content, which is the table's to close.
func Open(ctx context.Context, file Content, options Options) (*File, error) {
	f := &File{content: file}
	content := io.NewSectionReader(interruptible{ctx, file}, 0, file.Size())
	if startsWith(content, "\x1f\x8b") {
		var err error
		if f.unpacked, err = gunzip(content); err != nil {
			f.Close()
			return nil, err
		}
		content = io.NewSectionReader(interruptible{ctx, f.unpacked}, 0, f.unpacked.Size())
	}
	err := f.open(content, options)
	if err == nil && slices.ContainsFunc(f.Columns(), holdsDicts) {
		f.Table, err = spreadDicts(f.Table, func() (Table, error) {
			err := f.open(content, options)
			return f.Table, err
		})
	}
	if err != nil {
		f.Table = nil
		f.Close()
		return nil, err
	}
	if f.unpacked != nil {
		f.Format += ", gzip"
	}
	return f, nil
}

func (f *File) open(content *io.SectionReader, options Options) (err error) {
	for start, what := range foreign {
		if startsWith(content, start) {
			return errors.New("the file is " + what)
		}
	}
	text := func() io.Reader {
		return transform.NewReader(bufio.NewReaderSize(io.NewSectionReader(content, 0, content.Size()), 64<<10), unicode.BOMOverride(transform.Nop))
	}
	start, _ := bufio.NewReader(text()).Peek(4096)
	start = bytes.TrimSpace(start)
	switch {
	case startsWith(content, "PK\x03\x04") || startsWith(content, "PK\x05\x06"):
		f.Format = "npz"
		f.Table, err = openArrays(content)
	case startsWith(content, "PAR1"):
		f.Format = "Parquet"
		f.Table, err = openParquet(content)
	case bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) || bytes.HasPrefix(start, []byte("//")):
		f.Format = "JSON"
		f.Table, err = openJSON(text)
	default:
		f.Format = "CSV"
		f.Table, err = openCSV(text, options)
	}
	return err
}

// IsOneObject reports whether the file is JSON of a single row, as settings are.
func (f *File) IsOneObject() bool {
	t, isJSON := f.Table.(*jsonTable)
	return isJSON && t.rows == 1
}

// Close frees the file and its temporary data.
func (f *File) Close() error {
	defer f.content.Close()
	if f.unpacked != nil {
		defer f.unpacked.Close()
	}
	if f.Table == nil {
		return nil
	}
	return f.Table.Close()
}

func startsWith(content io.ReaderAt, magic string) bool {
	start := make([]byte, len(magic))
	n, _ := content.ReadAt(start, 0)
	return string(start[:n]) == magic
}

func gunzip(content *io.SectionReader) (*spool.File, error) {
	limit := MaxUnpacked(content.Size())
	r, err := gzip.NewReader(bufio.NewReaderSize(content, 64<<10))
	var unpacked *spool.File
	if err == nil {
		unpacked, err = spool.Copy(io.LimitReader(r, limit+1))
	}
	if err != nil {
		return nil, fmt.Errorf("the gzip data cannot be unpacked (%s). If it is cut off or damaged, copy or write the file again", err.Error())
	}
	if unpacked.Size() > limit {
		unpacked.Close()
		return nil, fmt.Errorf("it unpacks to over %d bytes, the limit for a file of this size. Unpack it first", limit)
	}
	return unpacked, nil
}

// interruptible ends any long read of a file once its context is done.
type interruptible struct {
	ctx context.Context
	io.ReaderAt
}

func (r interruptible) ReadAt(p []byte, offset int64) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.ReaderAt.ReadAt(p, offset)
}

// A recordLimit fails once MaxRecordBytes were read since the last reset.
type recordLimit struct {
	io.Reader
	read int
}

func (r *recordLimit) reset() { r.read = 0 }

func (r *recordLimit) Read(p []byte) (int, error) {
	if r.read > MaxRecordBytes {
		return 0, errLongRecord
	}
	n, err := r.Reader.Read(p)
	r.read += n
	return n, err
}

// Package spool keeps data on disk in files that have no name, so that nothing
// is left behind however the process ends.
package spool

import (
	"bufio"
	"fmt"
	"io"
	"os"
)

// A File is appended to, and then read at will. Reads are safe for concurrent use.
type File struct {
	file   *os.File
	writer *bufio.Writer
	size   int64
}

// New returns an empty file in the temporary folder.
func New() (*File, error) {
	file, err := createUnnamed()
	if err != nil {
		return nil, explain(err)
	}
	return &File{file: file, writer: bufio.NewWriterSize(file, 64<<10)}, nil
}

// Copy returns a file that holds the rest of r, ready to be read.
func Copy(r io.Reader) (*File, error) {
	f, err := New()
	if err != nil {
		return nil, err
	}
	if _, err = io.Copy(f, r); err == nil {
		err = f.Flush()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) Write(p []byte) (int, error) {
	n, err := f.writer.Write(p)
	f.size += int64(n)
	return n, explain(err)
}

// Flush makes what was written readable.
func (f *File) Flush() error { return explain(f.writer.Flush()) }

// Size returns the number of bytes written.
func (f *File) Size() int64 { return f.size }

func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Close frees the file's space.
func (f *File) Close() error { return f.file.Close() }

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing a temporary file: %w. Set TMPDIR to a folder with room for the log", err)
}

func createUnnamed() (*os.File, error) {
	file, err := os.CreateTemp("", "brink-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

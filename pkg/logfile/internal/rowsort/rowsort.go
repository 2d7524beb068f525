// Package rowsort sorts records of one size on disk, in little memory.
package rowsort

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"io"
	"slices"

	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
)

// A Sorter orders records by their first bytes, and equal ones as they were added.
type Sorter struct {
	size, keySize, runBytes int

	run  []byte // the records that are not yet on disk
	file *spool.File
	ends []int64 // of the sorted runs in file
}

// New returns a sorter that keeps about runBytes in memory.
func New(size, keySize, runBytes int) (*Sorter, error) {
	file, err := spool.New()
	return &Sorter{size: size, keySize: keySize, runBytes: runBytes, file: file}, err
}

// Close frees the sorter's file.
func (s *Sorter) Close() error { return s.file.Close() }

// Add copies a record.
func (s *Sorter) Add(record []byte) error {
	if s.run = append(s.run, record...); len(s.run) < s.runBytes {
		return nil
	}
	return s.spill()
}

func (s *Sorter) spill() error {
	offsets := make([]int, len(s.run)/s.size)
	for i := range offsets {
		offsets[i] = i * s.size
	}
	slices.SortFunc(offsets, func(a, b int) int {
		return cmp.Or(bytes.Compare(s.run[a:a+s.keySize], s.run[b:b+s.keySize]), a-b)
	})
	for _, offset := range offsets {
		if _, err := s.file.Write(s.run[offset : offset+s.size]); err != nil {
			return err
		}
	}
	s.run, s.ends = s.run[:0], append(s.ends, s.file.Size())
	return s.file.Flush()
}

// Read returns a reader of all the records, in order. It may be called again.
func (s *Sorter) Read() (*Reader, error) {
	if err := s.spill(); err != nil {
		return nil, err
	}
	s.run = nil
	r := &Reader{runs: runs{keySize: s.keySize}, record: make([]byte, s.size)}
	var start int64
	for number, end := range s.ends {
		if end > start {
			next := &run{number, bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), 32<<10), make([]byte, s.size)}
			if _, err := io.ReadFull(next.rest, next.head); err != nil {
				return nil, err
			}
			heap.Push(&r.runs, next)
		}
		start = end
	}
	return r, nil
}

// A Reader merges the sorted runs.
type Reader struct {
	runs   runs
	record []byte
}

// Next returns the next record, valid until the next call, or io.EOF.
func (r *Reader) Next() ([]byte, error) {
	if r.runs.Len() == 0 {
		return nil, io.EOF
	}
	least := r.runs.list[0]
	r.record, least.head = least.head, r.record
	switch _, err := io.ReadFull(least.rest, least.head); err {
	case nil:
		heap.Fix(&r.runs, 0)
	case io.EOF:
		heap.Pop(&r.runs)
	default:
		return nil, err
	}
	return r.record, nil
}

type run struct {
	number int
	rest   *bufio.Reader
	head   []byte
}

// runs is a heap, by each run's first unread record.
type runs struct {
	list    []*run
	keySize int
}

func (h *runs) Len() int      { return len(h.list) }
func (h *runs) Swap(i, j int) { h.list[i], h.list[j] = h.list[j], h.list[i] }
func (h *runs) Push(x any)    { h.list = append(h.list, x.(*run)) }

func (h *runs) Less(i, j int) bool {
	a, b := h.list[i], h.list[j]
	return cmp.Or(bytes.Compare(a.head[:h.keySize], b.head[:h.keySize]), a.number-b.number) < 0
}

func (h *runs) Pop() any {
	last := h.list[len(h.list)-1]
	h.list = h.list[:len(h.list)-1]
	return last
}

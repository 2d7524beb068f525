package logfile

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// Source returns the log's batches, file by file. It may be read any number of
// times, and concurrently, until Close.
func (l *Log) Source() episode.Source { return l.Between(1, math.MaxUint64) }

// Between returns the batches of Source from one position through another, and reads no other.
func (l *Log) Between(from, through uint64) episode.Source { return l.sourceOf(l.files, from, through) }

// LastPosition returns that of the last batch of Source.
func (l *Log) LastPosition() (position uint64) {
	for _, file := range l.files {
		position += uint64(len(file.batches))
	}
	return position
}

func (l *Log) sourceOf(files []*File, from, through uint64) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		var position uint64
		read := l.batchReader()
		for _, file := range files {
			for i := range file.batches {
				position++
				if position > through {
					return nil
				} else if position < from {
					continue
				}
				batch, err := read(file, i)
				if err != nil {
					return err
				}
				batch.Producer, batch.Sequence, batch.Agent = file.Producer, uint64(i+1), file.agentOf(batch)
				for j := range batch.Segments {
					// Only a server's model lives to see the file grow.
					s := &batch.Segments[j]
					s.Episode, s.Cut = file.nameOf(s.Episode), false
				}
				if err := each(position, batch); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// Packed returns one file's segments as it has them, with their cuts, in batches that name no producer.
func (l *Log) Packed(file *File) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		read := l.batchReader()
		for i := range file.batches {
			batch, err := read(file, i)
			if err != nil {
				return err
			}
			if err := each(uint64(i+1), batch); err != nil {
				return err
			}
		}
		return nil
	}
}

// batchReader returns a function, for one goroutine, that gives a file's i-th batch
// as it was packed: with nothing that depends on the file's name.
func (l *Log) batchReader() func(file *File, i int) (*episode.Batch, error) {
	var encoded []byte
	return func(file *File, i int) (*episode.Batch, error) {
		batch, at := &episode.Batch{}, file.batches[i]
		encoded = slices.Grow(encoded[:0], at.size)[:at.size]
		_, err := l.spool.ReadAt(encoded, at.offset)
		if err == nil {
			err = batch.UnmarshalBinary(encoded)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the temporary copy of %s: %w", file.Path, err)
		}
		return batch, nil
	}
}

func (f *File) agentOf(batch *episode.Batch) string { return cmp.Or(batch.Agent, f.Agent) }

func (f *File) nameOf(episode string) string { return cmp.Or(f.episode, episode) }

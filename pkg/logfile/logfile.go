// Package logfile reads the logs that people already have, and hands them on as
// checked batches of episodes.
package logfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/npz"
	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
)

// Options say how to read a log. The zero value reads the usual layouts.
type Options struct {
	// Fatal is a rule over an episode's last row and its length.
	Fatal string
	// Features selects named columns, or names the features of a file without names.
	Features []string
	// Require lists the features that the log must have, such as a model's.
	Require []string
	// Columns lists further per-step columns that the log must have.
	Columns []string
	// Wanted lists names to carry as columns where the log has them and they are no
	// feature, such as the names in a rule.
	Wanted []string
	// Progress, if set, is called now and then with the number of steps read.
	Progress func(steps int64)
}

// A Log is one or more files, read and checked.
type Log struct {
	features, columns []string
	files             []*File
	steps             int64
	spool             *spool.File
}

// A File tells how one file was understood.
type File struct {
	Path, Producer, Agent string

	batches []extent
}

// Open reads and checks every file.
func Open(ctx context.Context, paths []string, options Options) (*Log, error) {
	kept, err := spool.New()
	if err != nil {
		return nil, err
	}
	l := &Log{spool: kept, features: options.Require}
	for _, path := range paths {
		if err := l.read(ctx, path); err != nil {
			l.Close()
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return l, nil
}

// Features returns the names of a state's values, in order.
func (l *Log) Features() []string { return l.features }

// Columns returns the names of the further values of each step, the reward not among them.
func (l *Log) Columns() []string { return l.columns }

// Steps returns the number of transitions.
func (l *Log) Steps() int64 { return l.steps }

// Warnings returns the signs of damage, each naming its file.
func (l *Log) Warnings() []string { return nil }

// Close frees the log's temporary file.
func (l *Log) Close() error { return l.spool.Close() }

func (l *Log) read(ctx context.Context, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	z, err := npz.Open(f, info.Size(), 1<<40)
	if err != nil {
		return err
	}
	defer z.Close()
	states, lengths, ends := z.Array("observations"), z.Array("episode_lengths"), z.Array("episode_ends")
	if states == nil || lengths == nil || ends == nil {
		return errors.New("the arrays observations, episode_lengths and episode_ends are needed")
	}
	take := func(a *npz.Array, n int) (rows episode.Rows) {
		for ; a != nil && err == nil && n > 0; n-- {
			var row []byte
			row, err = a.Next()
			rows = episode.Rows{Width: a.Width(), Values: a.Type.AppendFloats(slices.Grow(rows.Values, n*a.Width()), row)}
		}
		return rows
	}
	var features []string
	for i := range states.Width() {
		features = append(features, fmt.Sprint("obs_", i))
		if names := z.Array("feature_names"); names != nil {
			row, err := names.Next()
			if err != nil {
				return err
			}
			features[i] = names.Type.Text(row)
		}
	}
	if l.features == nil {
		l.features = features
	} else if !slices.Equal(l.features, features) {
		return fmt.Errorf("the features are %q, not %q", features, l.features)
	}
	p := newPacker(l.spool)
	counts, codes := take(lengths, lengths.Len()).Values, take(ends, lengths.Len()).Values
	for i := 0; i < len(codes) && err == nil; i++ {
		n := int(counts[i])
		s := episode.Segment{
			Episode: fmt.Sprint(i), States: take(states, n+1), Actions: take(z.Array("actions"), n),
			Rewards: take(z.Array("rewards"), n).Values, End: episode.Truncated + episode.End(codes[i]),
		}
		l.steps += int64(n)
		err = errors.Join(err, ctx.Err(), p.add(s))
	}
	if err != nil {
		return err
	}
	producer, err := p.finish()
	l.files = append(l.files, &File{path, producer, filepath.Base(path), p.extents})
	return err
}

package logfile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/screen"
	"github.com/brink-rl/brink/pkg/rule"
)

// leaveOut keeps a column out of the state in every file that is read from now on.
func (l *Log) leaveOut(column, why string) {
	if l.leftOut[column] == "" {
		l.leftOut[column] = why
		l.notes = append(l.notes, fmt.Sprintf("%.60q is left out of the state: it is %s. To use it, list the features with --features", column, why))
	}
}

// screenFeatures leaves out the labels and clocks among the features that nobody
// chose, and reports whether there were any. The log must then be read again.
func (l *Log) screenFeatures(ctx context.Context, o Options) (bool, error) {
	var mentioned []string
	for _, cause := range o.causes() {
		mentioned = append(mentioned, rule.Mentions(cause.Rule)...)
	}
	var doubted, ruled []int
	for i, column := range l.guessed {
		isName := func(name string) bool {
			return strings.EqualFold(name, column) || strings.EqualFold(name, l.features[i])
		}
		if column != "" && !slices.ContainsFunc(o.Wanted, isName) {
			doubted = append(doubted, i)
		}
		if slices.ContainsFunc(mentioned, isName) {
			ruled, mentioned = append(ruled, i), slices.DeleteFunc(mentioned, isName)
		}
	}
	if doubted == nil {
		return false, nil
	}
	s, cleared := screen.New(doubted), errors.New("no feature is in doubt")
	err := l.Source()(func(_ uint64, batch *episode.Batch) error {
		for i := range batch.Segments {
			if !s.Watch(&batch.Segments[i]) {
				return cleared
			}
		}
		return ctx.Err()
	})
	if err != nil && !errors.Is(err, cleared) {
		return false, err
	}
	verdicts := s.Verdicts(ruled, len(mentioned) == 0)
	if len(verdicts) == len(l.features) {
		return false, nil
	}
	for i, column := range l.guessed {
		if why := verdicts[i]; why != "" {
			l.leaveOut(column, why)
		}
	}
	return len(verdicts) > 0, nil
}

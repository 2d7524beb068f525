package logfile

import (
	"context"
	"fmt"

	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// joinParts reads again, as one file, those that episodes run across. Writers such
// as RLlib's and Spark's start a new file in the middle of an episode.
func (l *Log) joinParts(ctx context.Context, files []*File, o Options) (joined []*File, err error) {
	for _, group := range groupParts(files) {
		file := group[0]
		if len(group) > 1 {
			if file, err = l.readParts(ctx, group, o); err != nil {
				return nil, err
			}
		}
		joined = append(joined, file)
	}
	return joined, nil
}

// groupParts puts each file with the earlier ones whose episodes it continues,
// unless they also use one id for two episodes, as separate runs do.
func groupParts(files []*File) (groups [][]*File) {
	type sighting struct {
		*assemble.Piece
		file int
	}
	latest := map[string]sighting{} // by id
	leader := make([]int, len(files))
	leaderOf := func(i int) int {
		for ; leader[i] != i; i = leader[i] {
			leader[i] = leader[leader[i]]
		}
		return i
	}
	for i, file := range files {
		if leader[i] = i; !file.source.canReopen() {
			continue
		}
		continued, conflicting := map[int]bool{}, map[int]bool{}
		for id, piece := range file.tally.Pieces {
			if earlier, seen := latest[id]; seen {
				continues, conflicts := piece.Continues(earlier.Piece)
				group := leaderOf(earlier.file)
				continued[group], conflicting[group] = continued[group] || continues, conflicting[group] || conflicts
			}
			latest[id] = sighting{piece, i}
		}
		for group, continues := range continued {
			if own := leaderOf(i); continues && !conflicting[group] {
				leader[max(own, group)] = min(own, group)
			}
		}
	}
	place := map[int]int{} // in groups, by leader
	for i, file := range files {
		if leaderOf(i) == i {
			place[i], groups = len(groups), append(groups, nil)
		}
		groups[place[leaderOf(i)]] = append(groups[place[leaderOf(i)]], file)
	}
	return groups
}

func (l *Log) readParts(ctx context.Context, group []*File, o Options) (*File, error) {
	file := &File{Path: group[0].Path, Format: group[0].Format, source: group[0].source, laterParts: group[1:]}
	var parts []table.Part
	for _, part := range group {
		file.Parts = append(file.Parts, part.Path)
		parts = append(parts, table.Part{Name: part.Path, Columns: part.columns, Open: func() (table.Table, error) {
			opened, err := part.source.open(ctx, o)
			if err != nil {
				return nil, err
			}
			return opened, nil
		}})
		part.tally = nil
	}
	t := table.Join(parts)
	defer t.Close()
	if err := l.assemble(ctx, file, t, o, true); err != nil {
		return nil, fmt.Errorf("reading %d files as one, since episodes run across them: %w", len(group), err)
	}
	return file, nil
}

package logfile

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// withoutRepeatedFiles leaves out the files of several episodes whose every row a
// longer, later file has too: RLlib's recorder writes all its rows so far each time.
// Of two equal files whose episodes have ids, it keeps the first.
func (l *Log) withoutRepeatedFiles(files []*File) []*File {
	owners, repeatedBy, copyOf := map[*assemble.Piece]*File{}, map[*File]*File{}, map[*File]*File{}
	for _, file := range files {
		counts, hasIDs := map[*File]int{}, false
		for _, piece := range file.tally.Pieces {
			owners[piece], hasIDs = file, piece.IsEpisode()
			counts[owners[piece.Repeats]]++
		}
		for earlier, count := range counts {
			if earlier != nil && count == len(earlier.tally.Pieces) && earlier.Episodes > 1 {
				repeatedBy[earlier] = file
				if hasIDs && earlier.Counts == file.Counts {
					copyOf[file] = earlier
				}
			}
		}
	}
	var kept, dropped []*File
	for _, file := range files {
		latest := file
		for repeatedBy[latest] != nil {
			latest = repeatedBy[latest]
		}
		switch {
		case latest.Transitions > file.Transitions:
			dropped = append(dropped, file)
		case copyOf[file] != nil:
			l.noteCopy(file, copyOf[file].Path)
		default:
			kept = append(kept, file)
		}
	}
	if dropped != nil {
		l.warnings = append(l.warnings, fmt.Sprintf("%s: a later file repeats all its rows, so they count once (files like it: %d)", dropped[0].Path, len(dropped)))
	}
	return kept
}

func (l *Log) noteCopy(file *File, original string) {
	l.warnings = append(l.warnings, fmt.Sprintf("%s: it holds the same episodes as %s, so they count once", file.Path, original))
}

// joinParts reads again, as one file, those that episodes run across. Writers such as RLlib's and
// Spark's start a new file in the middle of an episode. With overlaps, it also tries
// those that seem to repeat each other's episodes, which only reading them as one can confirm.
func (l *Log) joinParts(ctx context.Context, files []*File, o Options, overlaps bool) (joined []*File, err error) {
	for _, group := range groupParts(files, overlaps) {
		if len(group) == 1 {
			joined = append(joined, group[0])
			continue
		}
		file, err := l.readParts(ctx, group, o)
		isRefuted := err != nil || file.tally.Repeats == 0 || file.tally.Reused > 0
		if overlaps && isRefuted && len(groupParts(group, false)) > 1 {
			apart, err := l.joinParts(ctx, group, o, false)
			if err != nil {
				return nil, err
			}
			joined = append(joined, apart...)
		} else if err != nil {
			return nil, err
		} else {
			joined = append(joined, file)
		}
	}
	place := map[string]int{}
	for i, file := range slices.Backward(files) {
		place[file.Path] = i
	}
	slices.SortStableFunc(joined, func(a, b *File) int { return place[a.Path] - place[b.Path] })
	return joined, nil
}

// groupParts puts each file with the earlier ones whose episodes it continues,
// unless they also use one id for two episodes, as separate runs do.
func groupParts(files []*File, overlaps bool) (groups [][]*File) {
	type sighting struct {
		*assemble.Piece
		file int
	}
	first, latest := map[string]sighting{}, map[string]sighting{} // by id
	leader := make([]int, len(files))
	leaderOf := func(i int) int {
		for ; leader[i] != i; i = leader[i] {
			leader[i] = leader[leader[i]]
		}
		return i
	}
	for i, file := range slices.Backward(files) {
		for id, piece := range file.tally.Pieces {
			first[id] = sighting{piece, i}
		}
	}
	for i, file := range files {
		leader[i] = i
		continued, conflicting, restarted := map[int]bool{}, map[int]bool{}, map[int]bool{}
		for id, piece := range file.tally.Pieces {
			// One id in every file names no episode.
			if original := first[id]; overlaps && original.file < i && piece.Restarts(original.Piece) && (len(first) > 1 || original.IsUnderWay()) {
				group := leaderOf(original.file)
				continued[group], restarted[group] = true, true
			}
			if earlier, seen := latest[id]; seen {
				continues, conflicts := piece.Continues(earlier.Piece)
				group := leaderOf(earlier.file)
				continued[group], conflicting[group] = continued[group] || continues, conflicting[group] || conflicts
			}
			latest[id] = sighting{piece, i}
		}
		for group, continues := range continued {
			if own := leaderOf(i); continues && (restarted[group] || !conflicting[group]) {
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
	file := &File{Path: group[0].Path, Format: group[0].Format, source: group[0].source}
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
	}
	open := func() (table.Table, io.Closer, error) {
		t := table.Join(parts)
		return t, t, nil
	}
	if err := l.assemble(ctx, file, o, true, open); err != nil {
		return nil, fmt.Errorf("reading %d files as one, since episodes run across them: %w", len(group), err)
	}
	return file, nil
}

package logfile

import (
	"fmt"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// maxCut is how many of a file's cut episodes, the last ones, a model is asked
// to keep ready to go on. In a file with no flags every episode looks cut.
const maxCut = 20_000

// A Rest is what a model lacks of a log.
type Rest struct {
	// Grown lists the held logs that files go on from.
	Grown []api.Log
	// Matched lists the producers of those, and of the held logs that equal files. Begun lists the new ones.
	Matched, Begun []string

	log   *Log
	bases map[*File]api.Log // what is held of each file that is not held whole
}

// Beyond compares the log with those that a model holds. A file goes on from a
// held log only if it begins with all of it, so files that merely begin alike
// stay apart. No two files take the same one. The suffix ends new producers' ids.
func (l *Log) Beyond(held []api.Log, suffix string) (*Rest, error) {
	latest, ever, byStart := map[uint64][]*api.Log{}, map[uint64][]*api.Log{}, map[uint64][]*api.Log{}
	taken, ids := map[*api.Log]bool{}, map[string]bool{}
	for i := range held {
		h := &held[i]
		latest[h.Digest], byStart[h.Start], ids[h.Producer] = append(latest[h.Digest], h), append(byStart[h.Start], h), true
		for _, version := range h.Versions {
			ever[version] = append(ever[version], h)
		}
	}
	free := func(logs []*api.Log) []*api.Log {
		return slices.DeleteFunc(slices.Clone(logs), func(h *api.Log) bool { return taken[h] })
	}
	// Files that are held whole choose first, lest a longer one go on from theirs.
	files := slices.Clone(l.files)
	for _, byDigest := range []map[uint64][]*api.Log{latest, ever} {
		files = slices.DeleteFunc(files, func(file *File) bool {
			for i, h := range byDigest[file.digest] {
				if !taken[h] {
					taken[h], byDigest[file.digest] = true, byDigest[file.digest][i+1:]
					return true
				}
			}
			return false
		})
	}

	rest := &Rest{log: l, bases: map[*File]api.Log{}}
	for _, file := range files {
		base, err := l.longestBeginning(file, free(byStart[file.start]))
		if err != nil {
			return nil, err
		}
		if base != nil {
			taken[base], rest.bases[file], rest.Grown = true, *base, append(rest.Grown, *base)
		} else {
			id := file.Producer + suffix
			for n := 2; ids[id]; n++ {
				id = fmt.Sprint(file.Producer, "+", n, suffix)
			}
			ids[id], rest.bases[file], rest.Begun = true, api.Log{Producer: id}, append(rest.Begun, id)
		}
	}
	for h := range taken {
		rest.Matched = append(rest.Matched, h.Producer)
	}
	slices.Sort(rest.Matched)
	return rest, nil
}

// Files returns those that the model does not hold whole.
func (r *Rest) Files() []*File {
	return slices.DeleteFunc(slices.Clone(r.log.files), func(file *File) bool { return r.bases[file].Producer == "" })
}

// Unmatched returns the files that neither equal a held log nor go on from one.
func (r *Rest) Unmatched() []*File {
	return slices.DeleteFunc(r.Files(), func(file *File) bool { return r.bases[file].Sequence > 0 })
}

// unfinishedOf returns a function that finds the current episode among a held
// log's unfinished ones.
func unfinishedOf(held *api.Log) func(*digester, *episode.Segment) (api.Unfinished, bool) {
	byName := map[string]api.Unfinished{}
	for _, at := range held.Unfinished {
		byName[at.Name] = at
	}
	return func(d *digester, s *episode.Segment) (api.Unfinished, bool) {
		// A file's only episode may have been named after the file.
		if held.Episodes == 1 && d.begun == 1 && len(held.Unfinished) == 1 {
			return held.Unfinished[0], true
		}
		at, listed := byName[s.Episode]
		return at, listed && d.begun <= held.Episodes
	}
}

// A comparison finds out whether a file begins with a held log.
type comparison struct {
	*api.Log
	unfinished func(*digester, *episode.Segment) (api.Unfinished, bool)
	surplus    uint64 // the digest of what the file has beyond the log, in the log's episodes
	met        bool   // the current episode has passed through the held one's last state
	differs    bool
}

// longestBeginning returns the candidate with the most episodes that a file begins with, or nil.
func (l *Log) longestBeginning(file *File, candidates []*api.Log) (longest *api.Log, err error) {
	var open []*comparison
	for _, held := range candidates {
		open = append(open, &comparison{Log: held, unfinished: unfinishedOf(held)})
	}
	var d digester
	var sum uint64
	read := l.batchReader()
	for i := 0; i < len(file.batches) && len(open) > 0; i++ {
		batch, err := read(file, i)
		if err != nil {
			return nil, err
		}
		for j := range batch.Segments {
			s := &batch.Segments[j]
			d.next(batch.Agent, s)
			sum += d.from(s, 0)
			open = slices.DeleteFunc(open, func(c *comparison) bool {
				c.see(&d, s)
				isOver := d.begun == c.Episodes && !d.inside
				if isOver && !c.differs && sum-c.surplus == c.Digest {
					longest = c.Log
				}
				return isOver || c.differs
			})
		}
	}
	return longest, nil
}

func (c *comparison) see(d *digester, s *episode.Segment) {
	at, listed := c.unfinished(d, s)
	if !listed {
		return
	}
	passes := func(step int64) bool {
		i := step - s.FirstStep
		return i >= 0 && i <= int64(s.Steps()) && episode.HashState(s.States.Row(int(i))) == at.State
	}
	// Where final states are not logged, the one before stood for it.
	c.met = c.met || passes(at.Step) || at.End != episode.Open && passes(at.Step-1)
	if c.surplus += d.from(s, at.Step); s.End == episode.Open {
		return
	}
	now := standing(s)
	relabelled := now.Step == at.Step && s.Cut && at.End != episode.Open && (at.End != now.End || at.Cause != now.Cause)
	c.differs = !c.met || now.Step < at.Step || relabelled
	c.surplus, c.met = c.surplus-d.end(at), false
}

// IsEmpty reports whether the model holds all of the log.
func (r *Rest) IsEmpty() bool { return len(r.bases) == 0 }

// Each calls each with the batches that the model lacks, in order. They have bookmarks.
func (r *Rest) Each(each func(*episode.Batch) error) error {
	for _, file := range r.log.files {
		if base, lacked := r.bases[file]; lacked {
			if err := r.log.eachBeyond(file, base, each); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) eachBeyond(file *File, base api.Log, each func(*episode.Batch) error) error {
	var d digester
	var resumed uint64 // the number of the last episode that was taken up again
	unfinished, cuts, read := unfinishedOf(&base), file.cuts, l.batchReader()
	for i := range file.batches {
		batch, err := read(file, i)
		if err != nil {
			return err
		}
		mark, lacked := episode.Bookmark{Start: file.start, From: base.Digest, To: base.Digest}, batch.Segments[:0]
		for _, s := range batch.Segments {
			if d.next(batch.Agent, &s); s.Cut {
				s.Cut, cuts = cuts <= maxCut, cuts-1
			}
			at, listed := unfinished(&d, &s)
			switch {
			case d.begun > base.Episodes:
				s.Episode = file.nameOf(s.Episode)
			case !listed || !goesBeyond(&s, at):
				continue
			default:
				if resumed != d.begun {
					resumed, mark.To = d.begun, mark.To-d.end(at)
				}
				s = s.Slice(int(max(at.Step-s.FirstStep, 0)), s.Steps())
				s.Episode = at.Name
			}
			lacked, mark.To = append(lacked, s), mark.To+d.from(&s, 0)
		}
		if len(lacked) == 0 {
			continue
		}
		mark.Episodes, mark.Whole = max(d.begun, base.Episodes), mark.To == file.digest
		base.Digest, base.Sequence = mark.To, base.Sequence+1
		batch.Producer, batch.Sequence, batch.Agent = base.Producer, base.Sequence, file.agentOf(batch)
		batch.Segments, batch.Bookmark = lacked, &mark
		if err := each(batch); err != nil {
			return err
		}
	}
	return nil
}

// goesBeyond reports whether a segment adds a step or another end to an unfinished episode.
func goesBeyond(s *episode.Segment, at api.Unfinished) bool {
	now := standing(s)
	now.Name = at.Name
	return now.Step > at.Step || s.End != episode.Open && now != at
}

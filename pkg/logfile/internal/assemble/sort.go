package assemble

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/rowsort"
)

// MaxEpisodes is the number of episodes that a file may have, unless it lists their lengths.
const MaxEpisodes = 1 << 24

// sortedRows holds a table's rows on disk, by episode and then by step.
type sortedRows struct {
	*decoder
	*rowsort.Sorter
	options Options
	names   []string // by key; nil where episodes have no ids
	keys    uint32
	reused  int // ids that started again after their episode had ended

	numberer *numberer // nil unless episodes have ids and rows no steps
	wentBack bool      // some episode seems to have been written again
	repeats  int64     // rows that the last visit skipped

	// isCounter is set where the step column merely counts the file's rows.
	isCounter bool
	unordered int64             // rows that came after a later step of their own
	switches  int64             // rows that came right after one of a later episode
	pieces    map[string]*Piece // by id, if they are asked for
}

// A track is what is remembered of an id, or of an environment whose episodes have none.
type track struct {
	key                 uint32
	uses                int
	firstStep, lastStep float64
	ended, flagged      bool // by any row of the episode; by its latest
	leads               bool // the episode's first row holds a step
	piece               *Piece

	opening, last uint64 // the hashes of the episode's first row and of its latest
	wentBack      bool
	// A numberer keeps the count of steps, the hash of the latest next state, and whether the latest row was a final state.
	numbered float64
	next     uint64
	closed   bool
}

func sortRows(d *decoder, options Options) (*sortedRows, error) {
	l := d.layout
	if l.Episode == nil && l.Env == nil && max(l.Step, l.Start) < 0 && !hasEnds(l) && !options.OneEpisode && !options.OneOfSeveral {
		return nil, errors.New("no column says where an episode ends. Name its id with --episode-column or its flag with --done-column; if the file is one episode, pass --episode-column none")
	}
	sorter, err := d.newSorter()
	if err != nil {
		return nil, err
	}
	s := &sortedRows{decoder: d, Sorter: sorter, options: options, isCounter: true}
	if l.Episode != nil && l.Step < 0 && !options.reusesIDs {
		s.numberer = &numberer{decoder: d}
	}
	rows := &feed{decoder: d, ends: options.Ends, streams: map[string]*stream{}}
	if options.Ends == "" && hasEnds(l) {
		rows.seams = newSeams(d)
	}
	if l.Guessed != nil && l.Next == nil {
		d.blanks = &blanks{blankIn: make([]int, len(l.State))}
	}
	if options.OneOfSeveral {
		s.pieces = map[string]*Piece{}
	}
	if err = s.fill(rows); err == nil {
		err = s.checkReading(rows)
	}
	if err == nil && s.isShuffled() {
		err = s.sortByName()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// checkReading returns an error if the rows show that they were read wrongly.
func (s *sortedRows) checkReading(rows *feed) error {
	if err := s.settleBlanks(s.options); err != nil {
		return err
	}
	inOrder := 4*s.unordered < s.rows
	if rows.seams != nil && inOrder {
		return rows.seams.verdict(s.options)
	}
	if rows.ends == EndsLate && (!inOrder || s.layout.Env == nil && 4*s.switches > s.rows) {
		return errors.New("--ends late needs each environment's rows in the order of their steps. Sort them, or tell environments apart with --env-column")
	}
	return nil
}

func (s *sortedRows) fill(rows *feed) error {
	tracks := map[string]*track{}
	var record []byte
	var previous row
	for r, count := s.newRow(), 0; ; previous, count = *r, count+1 {
		if err := rows.read(r); errors.Is(err, io.EOF) {
			s.isCounter = s.isCounter && s.switches > 0
			return nil
		} else if err != nil {
			return err
		}
		id := r.id
		t := tracks[id]
		if t == nil {
			if s.layout.Episode != nil && summary.MatchString(id) {
				return s.errorAt(r, -1, "the row %q sums up the others. Remove it", id)
			}
			t, id = &track{}, strings.Clone(id)
			if tracks[id] = t; s.pieces != nil {
				t.piece = &Piece{earlier: s.options.Earlier[id]}
				s.pieces[id] = t.piece
			}
		}
		if math.IsNaN(r.step) {
			if t.uses == 0 {
				return s.errorAt(r, s.layout.Step, missingValue)
			}
			r.step = t.lastStep + 1
		}
		hash := s.hash(r)
		if t.piece != nil {
			t.piece.extend(s.decoder, r, hash)
		}
		if t.uses > 0 && r.step < t.lastStep && r.step != math.Trunc(r.step) && !s.options.NamedStep && !t.ended {
			return s.errorAt(r, s.layout.Step, "it is no whole number and it falls, so it may be no step. Say which column is with --step-column NAME, or pass --step-column none")
		}
		if err := s.follow(t, r, hash); err != nil {
			return err
		}
		s.isCounter = s.isCounter && (count == 0 || r.step == previous.step+1)
		if r.key < previous.key && !t.wentBack {
			s.switches++
		}
		record = r.appendRecord(record[:0])
		if err := s.Add(record); err != nil {
			return err
		}
	}
}

var summary = regexp.MustCompile(`(?i)^((grand )?totals?|sum|mean|average):?$`)

// isShuffled reports whether the file's order says nothing of the order of its episodes.
func (s *sortedRows) isShuffled() bool {
	if s.unordered == 0 {
		return false
	}
	newestFirst := rowsort.Natural(s.names)
	slices.Reverse(newestFirst)
	return s.switches > 0 || slices.Equal(s.names, newestFirst)
}

// sortByName numbers the episodes in the order of their ids, e9 before e10.
func (s *sortedRows) sortByName() error {
	names := rowsort.Natural(s.names)
	keys := make(map[string]uint32, len(names))
	for key, name := range names {
		keys[name] = uint32(key)
	}
	records, err := s.Read()
	if err != nil {
		return err
	}
	sorter, err := s.newSorter()
	if err != nil {
		return err
	}
	unsorted := s.Sorter
	defer unsorted.Close()
	for s.Sorter = sorter; err == nil; {
		var record []byte
		if record, err = records.Next(); err == nil {
			binary.BigEndian.PutUint32(record, keys[s.names[binary.BigEndian.Uint32(record)]])
			err = cmp.Or(s.Add(record), s.ctx.Err())
		}
	}
	if s.names = names; errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (d *decoder) newSorter() (*rowsort.Sorter, error) {
	return rowsort.New(headerBytes+4*len(d.gather), sortKeyBytes, runBytes)
}

// follow gives a row its key: its track's, or a new one where it starts an episode.
func (s *sortedRows) follow(t *track, r *row, hash uint64) error {
	hasIDs, hasSteps := s.layout.Episode != nil, s.layout.Step >= 0
	starts := t.uses == 0
	switch {
	case starts:
	case r.marks&finalState != 0 || hasIDs && !hasSteps:
	case hasIDs && r.step == t.firstStep && hash == t.opening && !s.options.reusesIDs:
		t.wentBack, s.wentBack = true, true
	case hasIDs:
		// Rows may come in any order, so only a second first step shows a second episode.
		starts = t.ended && r.step == t.firstStep
		if !starts && !t.wentBack && r.step < t.lastStep {
			s.unordered++
		}
	case hasSteps && r.step == t.lastStep && hash == t.last && (!t.ended || r.step != t.firstStep):
		// The row was written twice.
	case t.flagged && t.leads && s.layout.Next == nil && !r.marks.ends() && s.lead().isBlank(r):
		// The final state, after the step that ended the episode.
	case hasSteps && r.step == t.lastStep && !t.ended && r.marks&start == 0:
		return s.errorAt(r, s.layout.Step, "step %v comes twice in a row. Name the column that tells episodes or environments apart with --episode-column or --env-column", r.step)
	default:
		starts = t.ended || r.marks&start != 0 || hasSteps && r.step < t.lastStep
	}
	if starts {
		if s.keys == MaxEpisodes {
			return s.errorAt(r, -1, "the file has over %d episodes, which is the limit. Split it", MaxEpisodes)
		}
		*t = track{key: s.keys, uses: t.uses + 1, firstStep: r.step, leads: !s.lead().isBlank(r), piece: t.piece, opening: hash}
		s.keys++
		if hasIDs {
			if err := s.name(r.id, t.uses); err != nil {
				return s.errorAt(r, s.layout.Episode[0], "%w", err)
			}
		}
	}
	if s.numberer != nil && s.numberer.number(t, r, hash) {
		t.wentBack, s.wentBack = true, true
	}
	r.key, t.last = t.key, hash
	t.lastStep, t.flagged, t.ended = r.step, r.marks.ends(), t.ended || r.marks.ends()
	return nil
}

func (s *sortedRows) name(id string, use int) error {
	// A later episode under the same id gets a suffix, for which there must be room.
	const maxIDBytes = episode.MaxNameBytes - 32
	if len(id) > maxIDBytes {
		return fmt.Errorf("the id is over the limit of %d bytes", maxIDBytes)
	}
	if use > 1 {
		id = fmt.Sprintf("%s#%d", id, use)
		s.reused++
	}
	s.names = append(s.names, strings.Clone(id))
	return episode.CheckName("the id", id)
}

// each visits the rows in order.
func (s *sortedRows) each(visit func(*window) error) error {
	records, err := s.Read()
	if err != nil {
		return err
	}
	return eachRow(s.withoutRepeats(func(r *row) error {
		record, err := records.Next()
		if err == nil {
			r.readRecord(record)
			err = s.ctx.Err()
		}
		return err
	}), s.decoder, visit)
}

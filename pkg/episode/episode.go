// Package episode holds logged transitions as producers send them: batches of
// segments, their checks, and their JSON and binary encodings.
package episode

import (
	"fmt"
	"slices"
)

// A Batch is what a producer sends at once. A producer's id is unique to one
// run of a process and its sequences are consecutive, so that a batch sent
// twice is counted once.
type Batch struct {
	Producer string
	Sequence uint64
	// Agent names the policy that acted. Alerts are calibrated for each agent.
	Agent    string
	Mode     Mode
	Segments []Segment

	// Part numbers the pieces that Split made of one batch, and More is set on
	// all but the last. Producers leave both zero.
	Part uint8
	More bool

	// Bookmark is set where the producer is a log file, which may grow.
	Bookmark *Bookmark
}

// A Bookmark says how much of a log file has been sent, so that a later load
// can go on from there. The batch is ignored unless the model's last bookmark
// for the producer ends at From.
type Bookmark struct {
	Start    uint64 // a digest of the file's first state
	From, To uint64 // digests of all that has been sent, before the batch and with it
	Episodes uint64 // that have begun
	Whole    bool   // the file had no more
}

// LoadPrefix starts the id of a producer that is a log file. Such an id is
// remembered for good, so loading the file again never counts it twice.
const LoadPrefix = "load-"

// A Segment is n consecutive steps of one episode, and so n+1 states. One that
// continues an episode repeats the state that it starts from.
type Segment struct {
	Episode   string // unique within its producer
	FirstStep int64  // the step number of the first state
	States    Rows

	// The rest is optional, with a row or value for each step.
	Actions       Rows // a discrete action is one value, its number
	Probabilities Rows // of each discrete action, as the agent drew them
	Rewards       []float32
	Columns       []Column

	End End
	// Cause names the kind of failure where End is Fatal. It is optional.
	Cause string
	// Cut says that a log file stops here with no sign of an end. End stands,
	// but the episode may still be continued.
	Cut bool
}

// A Column is a further logged value of each step, such as a cost.
type Column struct {
	Name   string
	Values []float32
}

// Rows is a matrix in row-major order. The zero value has no rows.
type Rows struct {
	Width  int
	Values []float32
}

// A Source is a log that can be read more than once. It calls each with every
// batch in order, the same ones every time, and stops at the first error.
// Positions start above 0 and never fall. A batch is the callee's to keep, but
// not to change.
type Source func(each func(position uint64, batch *Batch) error) error

// Batches returns a Source of the given batches, at positions from 1.
func Batches(batches ...*Batch) Source {
	return func(each func(uint64, *Batch) error) error {
		for i, batch := range batches {
			if err := each(uint64(i+1), batch); err != nil {
				return err
			}
		}
		return nil
	}
}

// Len returns the number of rows.
func (r Rows) Len() int {
	if r.Width == 0 {
		return 0
	}
	return len(r.Values) / r.Width
}

// Row returns row i, which aliases r.
func (r Rows) Row(i int) []float32 { return r.Values[i*r.Width : (i+1)*r.Width] }

// Slice returns the rows from i up to j, which alias r. Absent rows stay absent.
func (r Rows) Slice(i, j int) Rows {
	if len(r.Values) == 0 || i == j {
		return Rows{}
	}
	return Rows{r.Width, r.Values[i*r.Width : j*r.Width : j*r.Width]}
}

// Steps returns the number of transitions.
func (s *Segment) Steps() int { return s.States.Len() - 1 }

// IsLast reports whether no segment can continue this one.
func (s *Segment) IsLast() bool { return s.End != Open && !s.Cut }

// Steps returns the number of transitions.
func (b *Batch) Steps() int {
	steps := 0
	for i := range b.Segments {
		steps += b.Segments[i].Steps()
	}
	return steps
}

// RewardColumn is the name under which Column finds the rewards.
const RewardColumn = "reward"

// Column returns the named value of each step, or nil if it was not logged.
func (s *Segment) Column(name string) []float32 {
	if name == RewardColumn {
		return s.Rewards
	}
	for _, column := range s.Columns {
		if column.Name == name {
			return column.Values
		}
	}
	return nil
}

// Slice returns the steps from i up to j as a segment that aliases s. It ends
// the episode only if it reaches the end of s.
func (s *Segment) Slice(i, j int) Segment {
	part := Segment{
		Episode:       s.Episode,
		FirstStep:     s.FirstStep + int64(i),
		States:        s.States.Slice(i, j+1),
		Actions:       s.Actions.Slice(i, j),
		Probabilities: s.Probabilities.Slice(i, j),
		Rewards:       Rows{1, s.Rewards}.Slice(i, j).Values,
	}
	for _, column := range s.Columns {
		part.Columns = append(part.Columns, Column{column.Name, Rows{1, column.Values}.Slice(i, j).Values})
	}
	if j == s.Steps() {
		part.End, part.Cause, part.Cut = s.End, s.Cause, s.Cut
	}
	return part
}

// End says how an episode ended.
type End uint8

const (
	Open      End = iota // the episode goes on
	Truncated            // a time limit: nothing is known of what came next
	Fatal
	Safe
)

// Mode says what a model does with a batch.
type Mode uint8

const (
	Learn           Mode = iota // merge it into the graph
	Monitor                     // score it and raise alerts
	MonitorAndLearn             // score it, then merge it
)

var (
	endNames  = []string{"open", "truncated", "fatal", "safe"}
	modeNames = []string{"learn", "monitor", "both"}
)

func (m Mode) Learns() bool   { return m != Monitor }
func (m Mode) Monitors() bool { return m != Learn }

func (e End) String() string  { return nameOf(endNames, uint8(e)) }
func (m Mode) String() string { return nameOf(modeNames, uint8(m)) }

func (e End) MarshalText() ([]byte, error)  { return []byte(e.String()), nil }
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

func (e *End) UnmarshalText(text []byte) error  { return parseName(endNames, text, (*uint8)(e)) }
func (m *Mode) UnmarshalText(text []byte) error { return parseName(modeNames, text, (*uint8)(m)) }

func nameOf(names []string, code uint8) string {
	if int(code) >= len(names) {
		return fmt.Sprint(code)
	}
	return names[code]
}

func parseName(names []string, text []byte, code *uint8) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("%.40q is not one of %q", text, names)
	}
	*code = uint8(i)
	return nil
}

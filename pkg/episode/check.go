package episode

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/brink-rl/brink/internal/kernel/rowwise"
)

// The limits of a batch.
const (
	MaxBatchBytes = 16 << 20 // as sent, in either encoding
	MaxSegments   = 65_536
	MaxWidth      = 4096 // of a state, an action or a row of probabilities
	MaxColumns    = 128
	MaxNameBytes  = 256     // of a producer, agent, episode or column
	MaxCount      = 1 << 53 // of a sequence or step number: what JSON holds exactly
)

// Check returns an error that names the place of the batch's first fault.
// Its states must have the given features.
func (b *Batch) Check(features []string) error {
	if err := CheckName("producer", b.Producer); err != nil {
		return err
	}
	if b.Agent != "" {
		if err := CheckName("agent", b.Agent); err != nil {
			return err
		}
	}
	switch {
	case b.Sequence > MaxCount:
		return fmt.Errorf("sequence %d is over the limit of 2^53", b.Sequence)
	case b.Mode > MonitorAndLearn:
		return fmt.Errorf("mode %d is unknown", b.Mode)
	case len(b.Segments) == 0:
		return errors.New("segments is empty: a batch needs at least one")
	case len(b.Segments) > MaxSegments:
		return errTooManySegments
	}
	for i := range b.Segments {
		if err := b.Segments[i].check(features); err != nil {
			return fmt.Errorf("segments[%d] (episode %.40q): %w", i, b.Segments[i].Episode, err)
		}
	}
	return nil
}

var (
	errTooManySegments = fmt.Errorf("a batch holds at most %d segments: send smaller batches", MaxSegments)
	errTooManyColumns  = fmt.Errorf("a segment holds at most %d columns", MaxColumns)
)

// CheckName checks a user's name for something, which the error calls what.
func CheckName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%s is missing or empty", what)
	case len(name) > MaxNameBytes:
		return fmt.Errorf("%s is %d bytes long; the limit is %d", what, len(name), MaxNameBytes)
	case !utf8.ValidString(name):
		return fmt.Errorf("%s %q is not UTF-8", what, name)
	}
	return nil
}

// CheckStates checks that each row has a finite value for each feature.
func CheckStates(states Rows, features []string) error {
	if len(states.Values) == 0 {
		return errors.New("states is missing or empty")
	}
	if states.Width != len(features) || len(states.Values)%states.Width != 0 {
		return fmt.Errorf("states has rows of %d values, but the model has %d features", states.Width, len(features))
	}
	if i := rowwise.FirstNotFinite(states.Values); i >= 0 {
		feature := i % states.Width
		return fmt.Errorf("states[%d][%d] (feature %q) is %v; values must be finite",
			i/states.Width, feature, features[feature], states.Values[i])
	}
	return nil
}

func (s *Segment) check(features []string) error {
	if err := CheckName("episode", s.Episode); err != nil {
		return err
	}
	switch {
	case s.FirstStep < 0 || s.FirstStep > MaxCount:
		return fmt.Errorf("first_step %d is not between 0 and 2^53", s.FirstStep)
	case s.End > Safe:
		return fmt.Errorf("end %d is unknown", s.End)
	case s.Cause != "" && s.End != Fatal:
		return fmt.Errorf("cause %.40q is given, but the end is %s: only a fatal end has one", s.Cause, s.End)
	case s.Cause != "" && CheckName("cause", s.Cause) != nil:
		return CheckName("cause", s.Cause)
	case len(s.Columns) > MaxColumns:
		return errTooManyColumns
	}
	if err := CheckStates(s.States, features); err != nil {
		return err
	}
	if err := s.checkSteps("actions", s.Actions); err != nil {
		return err
	}
	if err := s.checkSteps("rewards", Rows{1, s.Rewards}); err != nil {
		return err
	}
	if err := s.checkProbabilities(); err != nil {
		return err
	}
	return s.checkColumns()
}

// checkSteps checks optional rows, of which there must be one for each step.
func (s *Segment) checkSteps(name string, rows Rows) error {
	if len(rows.Values) == 0 {
		return nil
	}
	if rows.Width < 1 || rows.Width > MaxWidth {
		return fmt.Errorf("%s has rows of %d values; the limit is 1 to %d", name, rows.Width, MaxWidth)
	}
	if len(rows.Values) != s.Steps()*rows.Width {
		return fmt.Errorf("%s has %d entries, but %d states make %d steps: a segment holds the state after its last step too",
			name, rows.Len(), s.States.Len(), s.Steps())
	}
	if i := rowwise.FirstNotFinite(rows.Values); i >= 0 {
		return fmt.Errorf("%s[%d] holds %v; values must be finite", name, i/rows.Width, rows.Values[i])
	}
	return nil
}

func (s *Segment) checkProbabilities() error {
	if err := s.checkSteps("probabilities", s.Probabilities); err != nil {
		return err
	}
	for i := range s.Probabilities.Len() {
		if !AreProbabilities(s.Probabilities.Row(i)) {
			return fmt.Errorf("probabilities[%d] is negative or does not sum to 1: send one probability for each action, not logits", i)
		}
	}
	return nil
}

// AreProbabilities reports whether finite values are not negative and sum to 1.
func AreProbabilities(row []float32) bool {
	// Wide enough for probabilities that were logged with two decimals.
	const tolerance = 0.05
	var sum, least float32
	for _, p := range row {
		sum, least = sum+p, min(least, p)
	}
	return least >= 0 && math.Abs(float64(sum)-1) <= tolerance
}

func (s *Segment) checkColumns() error {
	for i, column := range s.Columns {
		if err := CheckName("a column's name", column.Name); err != nil {
			return err
		}
		if column.Name == RewardColumn {
			return fmt.Errorf("column %q is reserved: send it as rewards", column.Name)
		}
		for _, earlier := range s.Columns[:i] {
			if earlier.Name == column.Name {
				return fmt.Errorf("column %q appears twice", column.Name)
			}
		}
		if len(column.Values) == 0 && s.Steps() > 0 {
			return fmt.Errorf("column %q is empty, but there are %d steps", column.Name, s.Steps())
		}
		if err := s.checkSteps(fmt.Sprintf("column %q", column.Name), Rows{1, column.Values}); err != nil {
			return err
		}
	}
	return nil
}

package model

import (
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/rule"
)

// A Schema is checked settings with their expressions compiled. It never
// changes, and is safe for concurrent use.
type Schema struct {
	settings   Settings
	features   []string // logged, then derived
	actionable []bool   // by feature
	columns    []string // the reward, then the settings' columns

	derived      []*rule.Rule
	risky        *rule.Rule // over features, then columns; nil without a rule
	riskyColumns []int      // the columns that it uses
}

// Compile checks settings and fills in their defaults.
func Compile(settings Settings) (*Schema, error) {
	settings = settings.WithDefaults()
	if err := settings.check(); err != nil {
		return nil, err
	}
	s := &Schema{
		settings: settings,
		features: settings.AllFeatures(),
		columns:  append([]string{episode.RewardColumn}, settings.Columns...),
	}
	for _, name := range s.features {
		s.actionable = append(s.actionable, slices.Contains(settings.Actionable, name))
	}
	for i, derived := range settings.Derived {
		compiled, err := rule.Compile(derived.Expression, rule.Names{Numbers: s.features[:len(settings.Features)+i]})
		if err != nil {
			return nil, fmt.Errorf("derived feature %q: %w", derived.Name, err)
		}
		s.derived = append(s.derived, compiled)
	}
	if settings.Risky == "" {
		return s, nil
	}
	var err error
	if s.risky, err = rule.Compile(settings.Risky, rule.Names{Numbers: slices.Concat(s.features, s.columns)}); err != nil {
		return nil, fmt.Errorf("risky rule %w", err)
	}
	for i, name := range s.columns {
		if slices.Contains(s.risky.Uses(), name) && !slices.Contains(s.features, name) {
			s.riskyColumns = append(s.riskyColumns, i)
		}
	}
	return s, nil
}

// Settings returns the settings with their defaults. The caller must not change their slices.
func (s *Schema) Settings() Settings { return s.settings }

// Features returns the names of the logged features, then of the derived ones.
func (s *Schema) Features() []string { return s.features }

// Check returns an error that names the place of the first thing that keeps a model from taking the batch.
func (s *Schema) Check(batch *episode.Batch) error {
	if err := batch.Check(s.settings.Features); err != nil {
		return err
	}
	for i := range batch.Segments {
		segment := &batch.Segments[i]
		if err := s.checkSegment(segment); err != nil {
			return fmt.Errorf("segments[%d] (episode %.40q, from step %d): %w", i, segment.Episode, segment.FirstStep, err)
		}
	}
	return nil
}

func (s *Schema) checkSegment(segment *episode.Segment) error {
	for _, column := range s.riskyColumns {
		if name := s.columns[column]; len(segment.Column(name)) != segment.Steps() {
			return fmt.Errorf("the risky rule needs %q, which is not logged", name)
		}
	}
	return s.checkDerived(segment.States)
}

// CheckStates checks states as they are logged, without derived features.
func (s *Schema) CheckStates(states episode.Rows) error {
	if err := episode.CheckStates(states, s.settings.Features); err != nil {
		return err
	}
	return s.checkDerived(states)
}

func (s *Schema) checkDerived(states episode.Rows) error {
	if len(s.derived) == 0 {
		return nil
	}
	if err := episode.CheckStates(s.Extend(states), s.features); err != nil {
		return fmt.Errorf("%w: guard the derived feature's expression, as in y != 0 ? x / y : 0", err)
	}
	return nil
}

// Extend returns logged states with their derived features appended. Where
// there are none, it returns states itself.
func (s *Schema) Extend(states episode.Rows) episode.Rows {
	if len(s.derived) == 0 {
		return states
	}
	extended := make([]float32, 0, states.Len()*len(s.features))
	row := rule.Row{Numbers: make([]float64, len(s.features))}
	for i := range states.Len() {
		widen(row.Numbers, states.Row(i))
		extended = append(extended, states.Row(i)...)
		for j, derived := range s.derived {
			value := float32(derived.Value(row))
			extended, row.Numbers[states.Width+j] = append(extended, value), float64(value)
		}
	}
	return episode.Rows{Width: len(s.features), Values: extended}
}

// Failures reports for each state of a checked segment whether it is a failure:
// it matches the risky rule, or it ends the episode fatally. The rule sees no
// columns at the first state, to which no step of this segment leads.
func (s *Schema) Failures(segment *episode.Segment) []bool {
	failures := make([]bool, segment.States.Len())
	if s.risky != nil {
		states, row := s.Extend(segment.States), s.ruleRow()
		for i := range failures {
			widen(row.Numbers, states.Row(i))
			for _, column := range s.riskyColumns {
				if i > 0 {
					row.Numbers[states.Width+column] = float64(segment.Column(s.columns[column])[i-1])
				}
			}
			failures[i] = s.risky.Matches(row)
		}
	}
	if segment.End == episode.Fatal {
		failures[len(failures)-1] = true
	}
	return failures
}

// isFailure reports whether an extended state matches the risky rule by its features alone.
func (s *Schema) isFailure(state []float32) bool {
	if s.risky == nil {
		return false
	}
	row := s.ruleRow()
	widen(row.Numbers, state)
	return s.risky.Matches(row)
}

// ruleRow returns a row for the risky rule in which nothing is known yet.
func (s *Schema) ruleRow() rule.Row {
	return rule.Row{Numbers: slices.Repeat([]float64{math.NaN()}, len(s.features)+len(s.columns))}
}

func widen(to []float64, from []float32) {
	for i, v := range from {
		to[i] = float64(v)
	}
}

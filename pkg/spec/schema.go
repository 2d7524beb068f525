package spec

import (
	"cmp"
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
	groups     []Group

	derived      []*rule.Rule
	risky        []riskyRule // the named ones first
	riskyColumns []int       // the columns that they use
}

// A riskyRule is over features, then columns.
type riskyRule struct {
	cause string
	*rule.Rule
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
		groups:   settings.Groups,
	}
	if len(s.groups) == 0 {
		s.groups = groupsByName(settings.Features)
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
	for _, cause := range settings.RiskyRules() {
		compiled, err := rule.Compile(cause.Rule, rule.Names{Numbers: slices.Concat(s.features, s.columns)})
		if err != nil {
			return nil, fmt.Errorf("risky rule %w", err)
		}
		s.risky = append(s.risky, riskyRule{cause.Name, compiled})
		for i, name := range s.columns {
			if slices.Contains(compiled.Uses(), name) && !slices.Contains(s.features, name) && !slices.Contains(s.riskyColumns, i) {
				s.riskyColumns = append(s.riskyColumns, i)
			}
		}
	}
	return s, nil
}

// Settings returns the settings with their defaults. The caller must not change their slices.
func (s *Schema) Settings() Settings { return s.settings }

// Features returns the names of the logged features, then of the derived ones.
func (s *Schema) Features() []string { return s.features }

// Columns returns the names of the reward and of the settings' columns.
func (s *Schema) Columns() []string { return s.columns }

// DerivedTerm returns the expression of the settings' derived feature i, over the features before it.
func (s *Schema) DerivedTerm(i int) *rule.Term { return s.derived[i].Term() }

// RiskyTerm returns the expression of rule i of the settings' RiskyRules, over the features and then the columns.
func (s *Schema) RiskyTerm(i int) *rule.Term { return s.risky[i].Term() }

// Actionable reports whether a person can act on the feature.
func (s *Schema) Actionable(feature int) bool { return s.actionable[feature] }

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

// A Failure is a state that matches a risky rule, or that ends its episode fatally.
type Failure struct {
	At    int    // the state's index
	Cause string // UnnamedCause where it was given none
}

// FindFailures returns the failures of a checked segment, in order and one for a
// state. The cause of a fatal end comes before those of the rules. A rule sees no
// columns at the first state, to which no step of this segment leads.
func (s *Schema) FindFailures(segment *episode.Segment) []Failure {
	var failures []Failure
	if len(s.risky) > 0 {
		states, row := s.Extend(segment.States), s.ruleRow()
		for i := range states.Len() {
			widen(row.Numbers, states.Row(i))
			for _, column := range s.riskyColumns {
				if i > 0 {
					row.Numbers[states.Width+column] = float64(segment.Column(s.columns[column])[i-1])
				}
			}
			if cause, matches := s.match(row); matches {
				failures = append(failures, Failure{i, cause})
			}
		}
	}
	if segment.End != episode.Fatal {
		return failures
	}
	end := Failure{segment.Steps(), cmp.Or(segment.Cause, UnnamedCause)}
	if last := len(failures) - 1; last >= 0 && failures[last].At == end.At {
		end.Cause, failures = cmp.Or(segment.Cause, failures[last].Cause), failures[:last]
	}
	return append(failures, end)
}

// FailureOf returns the cause of the first risky rule that an extended state
// matches by its features alone, and false if it matches none.
func (s *Schema) FailureOf(state []float32) (cause string, matches bool) {
	if len(s.risky) == 0 {
		return "", false
	}
	row := s.ruleRow()
	widen(row.Numbers, state)
	return s.match(row)
}

func (s *Schema) match(row rule.Row) (cause string, matches bool) {
	for _, r := range s.risky {
		if r.Matches(row) {
			return r.cause, true
		}
	}
	return "", false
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

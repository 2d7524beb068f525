package layout

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// A state is what a table offers as its features, before the user's choice among them.
type state struct {
	features []feature
	unnamed  bool // the features are only numbered, so they can be matched by position
}

type feature struct {
	name string
	Ref
}

// findState returns the columns that are called observations or, where there are
// none, every column of numbers that has no other role.
func (d *detector) findState() state {
	columns := d.findVector("state", d.options.State, nil)
	if columns == nil {
		columns = d.observationColumns()
	}
	if columns == nil {
		columns, d.isLoose = d.looseColumns(), true
	}
	// A camera beside a vector, as in LeRobot, leaves the vector to work with.
	if usable := slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return d.whyNoFeature(i) != "" }); len(usable) > 0 {
		columns = usable
	}
	return d.stateOf(columns)
}

func (d *detector) observationColumns() []int {
	members := d.where(func(i int) bool {
		name := d.names[i]
		isObservation := strings.HasPrefix(name, "obs_") || strings.HasPrefix(name, "observation_") || member.MatchString(d.columns[i].Name)
		return isObservation && !strings.Contains(name+"_", "_next_") && !strings.Contains(name, "_mask") && !d.isAskedFor(i)
	})
	for _, stem := range slices.Concat(stateStems, weakStateStems) {
		columns := d.vector(stem)
		if columns == nil {
			continue
		}
		first := &d.columns[columns[0]]
		isVector := first.Shape != nil || first.Kind == table.Unreadable || len(columns) > 1 && d.number(columns[0]) <= 1
		if slices.Contains(weakStateStems, stem) && !isVector && !d.options.Grouped {
			continue
		}
		if !slices.Contains(members, columns[0]) || len(members) == len(columns) {
			return columns
		}
	}
	return members
}

// looseColumns returns the columns of numbers that nothing marks as anything but
// a feature. If most have a next value, the rows are transitions of just those.
func (d *detector) looseColumns() []int {
	columns := d.where(func(i int) bool {
		return d.columns[i].Kind == table.Numbers && d.whyIgnored(i) == "" && !d.isAskedFor(i)
	})
	if given := d.findVector("next-state", d.options.NextState, nil); given != nil {
		return slices.DeleteFunc(columns, func(i int) bool { return slices.Contains(given, i) })
	}
	paired := slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return d.successor(i) < 0 })
	if unpaired := len(columns) - 2*len(paired); len(paired) == 0 || unpaired > len(paired) {
		return columns
	}
	return paired
}

// successor returns the column that holds a column's next value, or -1.
func (d *detector) successor(column int) int {
	for _, name := range successorNames(d.names[column]) {
		if i, exists := d.byName[name]; exists {
			return i
		}
	}
	return -1
}

// stateOf names each value of the columns.
func (d *detector) stateOf(columns []int) state {
	var s state
	for _, i := range columns {
		column := &d.columns[i]
		stem := member.ReplaceAllString(column.Name, "")
		if _, number := splitNumber(normal(stem)); stem == "" || number >= 0 && strings.Trim(stem, "0123456789") == "" {
			stem = column.Name
		}
		for _, ref := range d.refs([]int{i}) {
			name := stem
			switch {
			case column.Names != nil:
				name = column.Names[ref.Index]
			case len(columns) == 1 && (column.Shape != nil || slices.Contains(stateStems, d.names[i])):
				name = fmt.Sprint("obs_", ref.Index)
			case column.Width() > 1:
				name = fmt.Sprintf("%s_%d", stem, ref.Index)
			}
			s.features = append(s.features, feature{name, ref})
		}
	}
	s.unnamed = d.areNumbered(s.names())
	return s
}

// areNumbered reports whether names, such as obs_0 and obs_1, say no more than a position.
func (d *detector) areNumbered(names []string) bool {
	for i, name := range names {
		stem, number := splitNumber(normal(name))
		isStem := slices.Contains(stateStems, stem) || slices.Contains(weakStateStems, stem) || stem == normal(d.options.State)
		if !isStem || number != i && number != i+1 {
			return false
		}
	}
	return len(names) > 0
}

var (
	// RLlib packs an array as the base64 of an LZ4 frame of a pickle.
	packed    = regexp.MustCompile(`^(b')?BCJNG`)
	imageFile = regexp.MustCompile(`(?i)\.(png|jpe?g|mp4)$|^0x(89504e47|ffd8ff)|^(iVBOR|/9j/|data:image)`)
)

// whyNoFeature says why a column cannot be part of a state and what to do, or returns "".
func (d *detector) whyNoFeature(i int) string {
	const imageFix = "and Brink reads vectors of features. Log the simulator's state or an embedding of each image, and name it with --state-column"
	column := &d.columns[i]
	sides := slices.DeleteFunc(slices.Clone(column.Shape), func(n int) bool { return n == 1 })
	switch {
	case column.Kind == table.Unreadable:
		return column.Problem
	case column.Kind == table.Text && packed.MatchString(column.Sample):
		return "holds compressed RLlib observations, which are pickles. Record with config.offline_data(output_compress_columns=[]), or unpack them with ray.rllib.utils.compression.unpack and save lists"
	case column.Kind == table.Text && imageFile.MatchString(column.Sample):
		return "holds images, " + imageFix
	case len(sides) > 2 || len(sides) == 2 && slices.Min(sides) >= 16:
		return fmt.Sprintf("holds images (shape %v), %s", column.Shape, imageFix)
	case column.Width() > episode.MaxWidth:
		return fmt.Sprintf("has %d values in a row, over the limit of %d. They look like images, %s", column.Width(), episode.MaxWidth, imageFix)
	case column.Kind == table.Text && column.Sample == "":
		return "holds text or dates, not numbers. Write each state as numbers"
	case column.Kind == table.Text:
		return fmt.Sprintf("holds text such as %.40q, not numbers. Write each state as numbers or as a list of them", column.Sample)
	}
	return ""
}

// findNext finds each feature's next value, if the rows are transitions.
func (d *detector) findNext(offered state) {
	if d.options.NextState == None || d.options.Grouped {
		return
	}
	if given := d.findVector("next-state", d.options.NextState, nil); given != nil {
		d.takeNext(offered, given)
		return
	}
	var lacking []int
	for _, ref := range d.State {
		next := d.successor(ref.Column)
		if next < 0 || d.roles[next] == "state" {
			lacking = append(lacking, ref.Column)
			continue
		}
		d.claimFeature("next state", next)
		if a, b := &d.columns[ref.Column], &d.columns[next]; a.Width() != b.Width() {
			d.failf("column %q has %d values in a row, but %q has %d", b.Name, b.Width(), a.Name, a.Width())
		}
		d.Next = append(d.Next, Ref{next, ref.Index})
	}
	if d.Next != nil && lacking != nil {
		d.failf("some features have a next value, but %s has none. Add it, leave the feature out with --features, or pass --next-state-column none", d.list(lacking))
	}
}

// takeNext pairs the offered features with the given columns by position.
func (d *detector) takeNext(offered state, columns []int) {
	refs := d.refs(columns)
	for _, ref := range d.State {
		i := slices.IndexFunc(offered.features, func(f feature) bool { return f.Ref == ref })
		if i < 0 || len(refs) != len(offered.features) {
			d.failf("--next-state-column has %d values in a row, which do not match the state's %d", len(refs), len(offered.features))
			return
		}
		d.Next = append(d.Next, refs[i])
		d.claimFeature("next state", refs[i].Column)
	}
}

func (d *detector) claimFeature(role string, column int) {
	if why := d.whyNoFeature(column); why != "" {
		d.failf("column %q %s", d.columns[column].Name, why)
	}
	if d.roles[column] == "" {
		d.roles[column] = role
	}
}

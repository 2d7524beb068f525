package layout

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// findFeatures settles the features: those on offer, then the user's choice of
// them, then in the order that is required.
func (d *detector) findFeatures() {
	offered := d.findState()
	s, o := offered, d.options
	if o.Features == nil {
		// Say what is wrong with the observations before saying that names differ.
		for _, f := range s.features {
			if why := d.whyNoFeature(f.Column); why != "" {
				d.failf("column %q %s", d.columns[f.Column].Name, why)
			}
		}
	} else {
		s = d.choose(s, o.Features, false)
	}
	if len(d.columns) == 1 && d.columns[0].Name == "item" && d.columns[0].Kind == table.Text {
		d.failf(`column "item" holds RLlib's packed episodes. Record with config.offline_data(output_write_episodes=False, output_compress_columns=[])`)
	}
	if len(s.features) == 0 {
		d.failf("no column holds a state; the columns are %s. Name the state's columns with --features or --state-column", d.list(nil))
	}
	if o.Require != nil {
		if o.Exactly && len(s.features) != len(o.Require) {
			d.failf("it has the features %s, but the files before it have %s. Choose the same ones with --features", Quote(s.names()), Quote(o.Require))
		}
		if o.FeatureOrder != nil && !s.unnamed && d.areNumbered(o.Require) {
			s = d.choose(s, o.FeatureOrder, true)
		}
	}
	if !s.unnamed {
		d.OwnFeatures = s.names()
	}
	if o.Require != nil {
		s = d.choose(s, o.Require, true)
	}
	if len(s.features) > episode.MaxWidth {
		d.failf("there are %d features, over the limit of %d. Brink reads vectors of features, not images: choose some with --features", len(s.features), episode.MaxWidth)
		return
	}
	isGuess := o.Features == nil && o.Require == nil && o.State == "" && !s.unnamed
	for _, f := range s.features {
		if column := &d.columns[f.Column]; isGuess && column.Width() == 1 {
			d.Guessed = append(d.Guessed, column.Name)
		} else if isGuess && (d.isLoose || column.Width() < len(s.features)) {
			d.Guessed = append(d.Guessed, "")
		}
		if err := episode.CheckName("a feature's name", f.name); err != nil {
			d.failf("%w", err)
		} else if slices.Contains(d.Features, f.name) {
			d.failf("two features are named %q. Rename one", f.name)
		}
		d.Features, d.State = append(d.Features, f.name), append(d.State, f.Ref)
		d.claimFeature("state", f.Column)
	}
	d.findNext(offered)
}

func (s state) names() (names []string) {
	for _, f := range s.features {
		names = append(names, f.name)
	}
	return names
}

// choose returns the named features or, where the table has no names, gives them these.
func (d *detector) choose(s state, names []string, isRequired bool) state {
	demand := "--features names"
	if isRequired {
		demand = "the features must be"
	}
	var chosen state
	var missing []string
	for _, name := range names {
		found := d.featuresNamed(s, name)
		if found == nil {
			missing = append(missing, name)
		}
		chosen.features = append(chosen.features, found...)
	}
	switch {
	case missing == nil:
		chosen.unnamed = s.unnamed && slices.Equal(chosen.features, s.features)
	case len(names) == len(s.features) && (s.unnamed || isRequired && d.areNumbered(names)):
		chosen.features = slices.Clone(s.features)
		for i, name := range names {
			chosen.features[i].name = name
		}
	case s.unnamed:
		d.failf("it has %d features without names, but %s these %d: %s", len(s.features), demand, len(names), Quote(names))
	default:
		d.failf("%s %s, but it lacks %s; its features are %s", demand, Quote(names), Quote(missing), Quote(s.names()))
	}
	return chosen
}

// featuresNamed finds a feature by its name, or those of a column by the column's.
func (d *detector) featuresNamed(s state, name string) []feature {
	i := slices.IndexFunc(s.features, func(f feature) bool { return f.name == name })
	if i < 0 && !slices.ContainsFunc(d.columns, func(c table.Column) bool { return c.Name == name }) {
		spelling := norm.NFC.String(name)
		i = slices.IndexFunc(s.features, func(f feature) bool { return strings.EqualFold(norm.NFC.String(f.name), spelling) })
	}
	if i >= 0 {
		return []feature{{name, s.features[i].Ref}}
	}
	switch column := d.lookup(name); {
	case column < 0:
		return d.elementNamed(name)
	case d.columns[column].Width() == 1:
		return []feature{{name, Ref{column, 0}}}
	default:
		features := d.stateOf([]int{column}).features
		if d.columns[column].Names == nil && !slices.Contains(stateStems, d.names[column]) {
			for i := range features {
				features[i].name = member.ReplaceAllString(name, "") + strings.TrimPrefix(features[i].name, "obs")
			}
		}
		return features
	}
}

// elementNamed finds one value of a column of lists, named like goal_1 or goal[1].
func (d *detector) elementNamed(name string) []feature {
	stem, index := splitNumber(normal(name))
	if column, exists := d.byName[stem]; exists && index >= 0 && d.columns[column].Shape != nil && index < d.columns[column].Width() {
		return []feature{{name, Ref{column, index}}}
	}
	return nil
}

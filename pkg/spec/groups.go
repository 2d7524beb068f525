package spec

import "regexp"

// indexed matches a value of a vector, such as pose_2 or pose[2], and captures the vector's name.
var indexed = regexp.MustCompile(`^(.+)(?:[_.]\d+|\[\d+\])$`)

// Groups returns the sets of features that explanations report as one: those of the settings, or else
// those that the names show. The result is shared.
func (s *Schema) Groups() []Group { return s.groups }

// groupsByName groups the features whose names differ only in a last index, as those of a dictionary's
// key or of a matrix's row do. It returns nil where that gives one group, or one for each feature.
func groupsByName(features []string) (groups []Group) {
	places := map[string]int{}
	for _, feature := range features {
		name := feature
		if parts := indexed.FindStringSubmatch(feature); parts != nil {
			name = parts[1]
		}
		if _, known := places[name]; !known {
			places[name], groups = len(groups), append(groups, Group{Name: name})
		}
		groups[places[name]].Features = append(groups[places[name]].Features, feature)
	}
	if len(groups) == 1 || len(groups) == len(features) {
		return nil
	}
	for i, group := range groups {
		if len(group.Features) == 1 {
			groups[i].Name = group.Features[0]
		}
	}
	return groups
}

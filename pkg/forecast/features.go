package forecast

import (
	"cmp"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

const listedFeatures = 5 // actionable ones, and as many others

// TopFeatures lists the weightiest actionable features of any direction, and then
// the weightiest others. The state has its derived features.
func TopFeatures(schema *spec.Schema, state []float32, direction []float64) []api.Feature {
	return featuresAt(schema, state, direction, topIndices(schema, direction, nil))
}

func topIndices(schema *spec.Schema, direction []float64, into []int) []int {
	var room [2][listedFeatures + 1]int
	lists := [2][]int{room[0][:0], room[1][:0]}
	for j, weight := range direction {
		if weight == 0 {
			continue
		}
		kind := 1
		if schema.Actionable(j) {
			kind = 0
		}
		list := append(lists[kind], j)
		for k := len(list) - 1; k > 0 && math.Abs(direction[list[k-1]]) < math.Abs(weight); k-- {
			list[k-1], list[k] = list[k], list[k-1]
		}
		lists[kind] = list[:min(len(list), listedFeatures)]
	}
	return append(append(into[:0], lists[0]...), lists[1]...)
}

func featuresAt(schema *spec.Schema, state []float32, direction []float64, indices []int) []api.Feature {
	top := make([]api.Feature, len(indices))
	for k, j := range indices {
		top[k] = api.Feature{Name: schema.Features()[j], Weight: direction[j], Value: state[j], Actionable: schema.Actionable(j)}
	}
	return top
}

// Groups returns the part of each of the schema's groups in any direction,
// weightiest first. It returns nil where there is no group or no direction.
func Groups(schema *spec.Schema, direction []float64) []api.Group {
	return weighGroups(schema, groupsOf(schema), direction)
}

// groupsOf returns the features of each of the schema's groups.
func groupsOf(schema *spec.Schema) [][]int {
	groups := make([][]int, len(schema.Groups()))
	if len(groups) == 0 {
		return nil
	}
	index := make(map[string]int, len(schema.Features()))
	for j, name := range schema.Features() {
		index[name] = j
	}
	for g, group := range schema.Groups() {
		for _, name := range group.Features {
			groups[g] = append(groups[g], index[name])
		}
	}
	return groups
}

func weighGroups(schema *spec.Schema, groups [][]int, direction []float64) []api.Group {
	if len(groups) == 0 || direction == nil {
		return nil
	}
	var whole float64
	for _, weight := range direction {
		whole += weight * weight
	}
	weighed := make([]api.Group, len(groups))
	for g, features := range groups {
		var square float64
		for _, j := range features {
			square += direction[j] * direction[j]
		}
		weighed[g] = api.Group{Name: schema.Groups()[g].Name, Weight: math.Sqrt(square), Share: square / whole}
	}
	slices.SortStableFunc(weighed, func(a, b api.Group) int { return cmp.Compare(b.Weight, a.Weight) })
	return weighed
}

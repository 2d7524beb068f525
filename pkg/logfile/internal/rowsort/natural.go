package rowsort

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var digits = regexp.MustCompile(`\d+`)

// Natural returns names in the order in which people count: part-9 before part-10.
func Natural(names []string) []string {
	keys := make(map[string]string, len(names))
	for _, name := range names {
		keys[name] = digits.ReplaceAllStringFunc(name, func(number string) string {
			return strings.Repeat("0", max(0, 20-len(number))) + number
		})
	}
	return slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(strings.Compare(keys[a], keys[b]), strings.Compare(a, b))
	})
}

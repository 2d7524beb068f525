package checkpoint

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// FlagsToResume returns the flags that would turn the given settings into the
// saved ones, or "" if they agree. Settings is a struct whose JSON names are
// those of its flags, with _ for - or not.
func FlagsToResume[Settings any](saved, given Settings) string {
	var flags []string
	for field, value := range reflect.ValueOf(saved).Fields() {
		if want := flagValue(value); want != flagValue(reflect.ValueOf(given).FieldByIndex(field.Index)) {
			flags = append(flags, "--"+strings.ReplaceAll(field.Tag.Get("json"), "_", "-")+"="+want)
		}
	}
	return strings.Join(flags, " ")
}

// flagValue writes a list with commas, or as one value if that is all it repeats.
func flagValue(value reflect.Value) string {
	if value.Kind() != reflect.Slice {
		return fmt.Sprint(value)
	}
	var items []string
	for _, item := range value.Seq2() {
		items = append(items, fmt.Sprint(item))
	}
	if len(slices.Compact(slices.Clone(items))) == 1 {
		return items[0]
	}
	return strings.Join(items, ",")
}

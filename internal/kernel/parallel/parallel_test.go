package parallel

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEachIndexIsDoneOnce(t *testing.T) {
	for _, n := range []int{0, 1, 7, 1000} {
		counts := make([]int, n)
		For(n, 3, func(i int) { counts[i]++ })
		if !slices.Equal(counts, slices.Repeat([]int{1}, n)) {
			t.Errorf("of %d: %v", n, counts)
		}
	}
}

func TestAPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.HasPrefix(cause, "bad input") {
			t.Errorf("the caller recovered %q", cause)
		}
	}()
	For(100_000, 1, func(int) { panic("bad input") })
}

package main

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func TestOnlyASmallHeapGetsMoreHeadroom(t *testing.T) {
	t.Setenv("GOGC", "")
	keepHeadroom()
	expect := func(what string, holds func(percent uint64) bool) {
		testbed.Eventually(t, what, func() error {
			runtime.GC()
			percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(percent)
			if got := percent[0].Value.Uint64(); !holds(got) {
				return fmt.Errorf("the percentage is %d", got)
			}
			return nil
		})
	}
	large := make([]byte, 2*leastHeadroom)
	expect("the usual percentage", func(percent uint64) bool { return percent == 100 })
	runtime.KeepAlive(large)
	expect("a higher one", func(percent uint64) bool { return percent > 100 })
}

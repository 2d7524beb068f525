// Package parallel spreads independent pieces of work over the cores.
package parallel

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// For calls do once for each index below n, and returns when all are done.
// Each goroutine takes grain indices at a time, so a small n starts none.
// A panic in any of them reaches the caller, who may recover from it.
func For(n, grain int, do func(i int)) {
	var next atomic.Int64
	var panicked atomic.Pointer[string]
	work := func() {
		defer func() {
			if cause := recover(); cause != nil {
				next.Store(int64(n))
				panicked.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
			}
		}()
		for {
			end := int(next.Add(int64(grain)))
			for i := end - grain; i < min(end, n); i++ {
				do(i)
			}
			if end >= n {
				return
			}
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), (n+grain-1)/grain) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
}

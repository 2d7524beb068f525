// Package parallel spreads independent pieces of work over the cores.
package parallel

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

var spareThreads atomic.Int64

// Cores returns how many goroutines one piece of work should be spread over.
func Cores() int { return max(runtime.GOMAXPROCS(0)-int(spareThreads.Load()), 1) }

// AddThreads lets Go run on so many more threads than Cores. It is for a server.
//
// Go has a goroutine that wakes wait its turn behind every busy one, for 10 ms
// each. The system runs a thread that wakes almost at once.
func AddThreads(count int) {
	cores := Cores()
	spareThreads.Store(int64(count))
	runtime.GOMAXPROCS(cores + count)
}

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
	for range min(Cores(), (n+grain-1)/grain) - 1 {
		if inBackground() {
			others.Go(func() { Background(work) })
		} else {
			others.Go(work)
		}
	}
	work()
	others.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
}

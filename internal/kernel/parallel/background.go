package parallel

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// maxBackgroundThreads bounds the threads that are kept for long work. Further work runs where it is.
const maxBackgroundThreads = 64

var (
	backgroundJobs    = make(chan func()) // which the idle threads wait on
	backgroundCount   atomic.Int64
	backgroundThreads sync.Map // by id
)

// Background runs long work, and all that it spreads over the cores, so that it gives way to the short steps
// of a server. That takes Linux, and a process that has called AddThreads. A panic reaches the caller.
//
// A thread cannot raise its priority again, so such work has threads of its own.
func Background(work func()) {
	if !hasPriorities || spareThreads.Load() == 0 || inBackground() {
		work()
		return
	}
	done := make(chan string, 1)
	job := func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			close(done)
		}()
		work()
	}
	select {
	case backgroundJobs <- job:
	default:
		if backgroundCount.Add(1) > maxBackgroundThreads {
			work()
			return
		}
		go serveBackground(job)
	}
	if cause, panicked := <-done; panicked {
		panic(cause)
	}
}

func inBackground() bool {
	if spareThreads.Load() == 0 {
		return false
	}
	_, found := backgroundThreads.Load(threadID())
	return found
}

func serveBackground(job func()) {
	runtime.LockOSThread()
	lowerPriority()
	backgroundThreads.Store(threadID(), true)
	for ; ; job = <-backgroundJobs {
		job()
	}
}

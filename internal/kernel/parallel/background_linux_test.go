package parallel

import (
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func priority() int {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	value, _ := syscall.Getpriority(syscall.PRIO_PROCESS, threadID())
	return value
}

func TestOnlyBackgroundWorkAndItsPartsGiveWay(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	AddThreads(2)
	defer spareThreads.Store(0)
	usual := priority()
	parts := func() (found [2]int) {
		var both sync.WaitGroup
		both.Add(len(found))
		For(len(found), 1, func(i int) {
			both.Done()
			both.Wait()
			found[i] = priority()
		})
		return found
	}
	for range 3 {
		var long [2]int
		Background(func() { long = parts() })
		if lower := max(usual-niceness, 1); long != [2]int{lower, lower} || parts() != [2]int{usual, usual} {
			t.Fatalf("the priority is %v, that of long work %v, and afterwards %v", usual, long, parts())
		}
	}
	defer func() {
		if cause, _ := recover().(string); !strings.HasPrefix(cause, "broken") {
			t.Errorf("the caller recovered %q", cause)
		}
	}()
	Background(func() { panic("broken") })
}

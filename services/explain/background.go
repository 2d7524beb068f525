package explain

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// Slow answers are worked out in the background and kept: the dashboard's views
// by a keeper, which answers with an old one meanwhile, and questions about
// actions by studies, which has the client wait for a new one.
const (
	// restRatio is how many times as long as an answer took it is left alone
	// afterwards, which bounds the share of the CPU that a client who keeps asking takes.
	restRatio = 10
	// A request waits so long for a first answer, or for a fresher one than is kept.
	firstPatience, freshPatience = 20 * time.Second, 500 * time.Millisecond
)

// A turn lets one piece of background work run at a time.
type turn struct{ mu sync.Mutex }

// take waits for the turn, and does the work.
func (t *turn) take(work func() error) (started time.Time, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer catch(&err)
	started = time.Now()
	return started, work()
}

// catch, when deferred, turns a panic into an error. It is for work that has no
// HTTP server above it to keep a panic from ending the service.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
)

// T is what this package needs of a test. [Run] gives one to a program.
type T interface {
	Context() context.Context
	Cleanup(func())
	TempDir() string
	Helper()
	Logf(format string, arguments ...any)
	Fatalf(format string, arguments ...any)
	Failed() bool
}

// Run lets a program use this package as a test would. It calls body, stops all
// that body has started, and returns what was passed to Fatalf. As in a test,
// only body's own goroutine may use the T.
func Run(ctx context.Context, body func(T)) error {
	p := &program{}
	var cancel context.CancelFunc
	p.ctx, cancel = context.WithCancel(ctx)
	p.call(func() { body(p) })
	cancel()
	for _, cleanup := range slices.Backward(p.cleanups) {
		p.call(cleanup)
	}
	return p.failure
}

type program struct {
	ctx      context.Context
	cleanups []func()
	failure  error
}

// call runs f on a goroutine that Fatalf may end.
func (p *program) call(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (p *program) Context() context.Context             { return p.ctx }
func (p *program) Cleanup(f func())                     { p.cleanups = append(p.cleanups, f) }
func (p *program) Helper()                              {}
func (p *program) Logf(format string, arguments ...any) { log.Printf(format, arguments...) }
func (p *program) Failed() bool                         { return p.failure != nil }

func (p *program) Fatalf(format string, arguments ...any) {
	p.failure = errors.Join(p.failure, fmt.Errorf(format, arguments...))
	runtime.Goexit()
}

func (p *program) TempDir() string {
	folder, err := os.MkdirTemp("", "brink-")
	Check(p, err)
	p.Cleanup(func() { Check(p, os.RemoveAll(folder)) })
	return folder
}

// CauseLast returns a T that repeats the cause of a failure after the logs of the
// processes that are made from then on, since CI may keep only the end of its output.
func CauseLast(t T) T {
	c := &causeKeeper{T: t}
	t.Cleanup(func() {
		if c.cause != "" {
			t.Logf("the failure above was: %s", c.cause)
		}
	})
	return c
}

type causeKeeper struct {
	T
	cause string
}

func (c *causeKeeper) Fatalf(format string, arguments ...any) {
	c.Helper()
	c.cause = cmp.Or(c.cause, fmt.Sprintf(format, arguments...))
	c.T.Fatalf(format, arguments...)
}

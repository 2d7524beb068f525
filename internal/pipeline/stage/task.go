package stage

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/brink-rl/brink/internal/kernel/parallel"
)

// A Task is long work that runs beside a stage's loop.
type Task[T any] struct {
	cancel context.CancelFunc
	done   chan struct{} // closed once the result is set
	result T
	err    error
}

// Start runs work in the background, and calls wake once it has ended.
func Start[T any](ctx context.Context, wake func(), work func(context.Context) (T, error)) *Task[T] {
	t := &Task[T]{done: make(chan struct{})}
	ctx, t.cancel = context.WithCancel(ctx)
	go func() {
		defer wake()
		defer close(t.done)
		defer Catch(&t.err)
		t.result, t.err = work(ctx)
	}()
	return t
}

// StartLong is Start for work that keeps a core busy. It gives way to the small steps of other models.
func StartLong[T any](ctx context.Context, wake func(), work func(context.Context) (T, error)) *Task[T] {
	return Start(ctx, wake, func(ctx context.Context) (result T, err error) {
		parallel.Background(func() { result, err = work(ctx) })
		return result, err
	})
}

// Ended reports whether the result is there.
func (t *Task[T]) Ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// Stop cancels the work, and waits for it to end. A nil task has none.
func (t *Task[T]) Stop() {
	if t != nil {
		t.cancel()
		<-t.done
	}
}

// Result returns the outcome of work that has ended.
func (t *Task[T]) Result() (T, error) {
	t.Stop()
	return t.result, t.err
}

// Catch, when deferred, turns a panic into an error, so that one model's fault does not end the service.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

package journal

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// sweepEvery is the longest that a change in Redis goes unnoticed. No signal
// announces that it was emptied, and signals are lost while a connection is down.
const sweepEvery = 2 * time.Second

// Next is like Read, but waits until there is at least one record. Waiting costs nothing.
func (s *Store) Next(ctx context.Context, name string, after Cursor) ([]Record, error) {
	changed, stop := s.commits.watch(name, after)
	defer stop()
	for {
		records, err := s.Read(ctx, name, after)
		if err != nil || len(records) > 0 {
			return records, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Wait waits until the journal no longer ends at the cursor, because it has grown
// or been emptied, rewound or found corrupt, and then returns true. It returns
// false if wake, which may be nil, is closed first or ctx ends. It waits through
// an outage of the store, and waiting costs nothing.
func (s *Store) Wait(ctx context.Context, name string, at Cursor, wake <-chan struct{}) (moved bool) {
	changed, stop := s.commits.watch(name, at)
	defer stop()
	for {
		if err := s.Verify(ctx, name, at); errors.Is(err, ErrDiverged) || errors.Is(err, ErrCorrupt) {
			return true
		}
		select {
		case <-changed:
		case <-wake:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// sweep reads the heads of all the awaited journals in one call, and wakes whoever waits at another cursor.
func (s *Store) sweep(ctx context.Context) {
	tick := time.NewTicker(sweepEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		names := s.commits.watched()
		heads, err := s.Heads(ctx, names)
		if err != nil {
			continue
		}
		for _, name := range names {
			head, sound := heads[name]
			s.commits.notifyIf(name, func(at Cursor) bool { return !sound || at != head })
		}
	}
}

// signals wakes those in this process who wait for a journal, so that they need no connection of their own.
type signals struct {
	mu       sync.Mutex
	watchers map[string]map[chan struct{}]Cursor // by journal, with the cursor that each waits at
}

func newSignals() *signals {
	return &signals{watchers: map[string]map[chan struct{}]Cursor{}}
}

// watch returns a channel that holds a value whenever the journal has changed
// since the channel was last read.
func (s *signals) watch(name string, at Cursor) (changed <-chan struct{}, stop func()) {
	watcher := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[name] == nil {
		s.watchers[name] = map[chan struct{}]Cursor{}
	}
	s.watchers[name][watcher] = at

	return watcher, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers[name], watcher)
		if len(s.watchers[name]) == 0 {
			delete(s.watchers, name)
		}
	}
}

func (s *signals) watched() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.watchers))
}

func (s *signals) notify(name string) { s.notifyIf(name, func(Cursor) bool { return true }) }

func (s *signals) notifyAll() {
	for _, name := range s.watched() {
		s.notify(name)
	}
}

func (s *signals) notifyIf(name string, outdated func(Cursor) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for watcher, at := range s.watchers[name] {
		if outdated(at) && len(watcher) == 0 {
			watcher <- struct{}{}
		}
	}
}

package journal

import "sync"

// signals wakes the followers in this process when a journal changes, so that
// a waiting follower needs no connection of its own.
type signals struct {
	mu       sync.Mutex
	watchers map[string]map[chan struct{}]bool // by journal
}

func newSignals() *signals {
	return &signals{watchers: map[string]map[chan struct{}]bool{}}
}

// watch returns a channel that holds a value whenever the journal has changed
// since the channel was last read.
func (s *signals) watch(name string) (changed <-chan struct{}, stop func()) {
	watcher := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[name] == nil {
		s.watchers[name] = map[chan struct{}]bool{}
	}
	s.watchers[name][watcher] = true

	return watcher, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers[name], watcher)
		if len(s.watchers[name]) == 0 {
			delete(s.watchers, name)
		}
	}
}

func (s *signals) notify(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for watcher := range s.watchers[name] {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

package journal

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// localLeases keeps the embedded store's leases and groups in memory. The
// file's lock shuts out other processes, so no lease need outlive this one,
// and a restart after a crash waits for none.
type localLeases struct {
	mu     sync.Mutex
	leases map[string]localLease           // by journal
	groups map[string]map[string]time.Time // when each member expires
}

type localLease struct {
	fence   string
	expires time.Time
}

func newLocalLeases() *localLeases {
	return &localLeases{leases: map[string]localLease{}, groups: map[string]map[string]time.Time{}}
}

// fence returns the fence of the journal's lease, or "" if it is free. The
// caller holds mu.
func (l *localLeases) fence(name string) string {
	if lease := l.leases[name]; time.Now().Before(lease.expires) {
		return lease.fence
	}
	return ""
}

func (l *localLeases) holds(lease Lease) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fence(lease.Journal) == lease.Fence
}

func (l *localLeases) hold(_ context.Context, leases []Lease, ttl time.Duration, take bool) (refused []Lease, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lease := range leases {
		switch fence := l.fence(lease.Journal); {
		case fence != lease.Fence && (fence != "" || !take):
			refused = append(refused, lease)
		case ttl == 0:
			delete(l.leases, lease.Journal)
		default:
			l.leases[lease.Journal] = localLease{lease.Fence, time.Now().Add(ttl)}
		}
	}
	return refused, nil
}

func (l *localLeases) revoke(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.leases, name)
}

func (l *localLeases) attend(_ context.Context, group, member string, ttl time.Duration) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.groups[group] == nil {
		l.groups[group] = map[string]time.Time{}
	}
	members, now := l.groups[group], time.Now()
	members[member] = now.Add(ttl)
	maps.DeleteFunc(members, func(_ string, expires time.Time) bool { return !expires.After(now) })
	return slices.Collect(maps.Keys(members)), nil
}

// Package lease shares models among the replicas of a stage, and keeps one
// writer running for each model that this replica owns.
//
// There is no leader. Replicas attend a group in the journals' store, each
// works out its share from its rank in the group, and each takes free leases
// or gives up its own until it holds that many. Replicas may disagree for a
// moment, which is harmless: safety rests on the journal's fences alone.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/retry"
)

// DefaultTTL is how long a dead replica keeps its models. It leaves half of
// the ten seconds allowed for a takeover to loading the journal.
const DefaultTTL = 5 * time.Second

// Work writes one journal until its context ends. If it returns or panics
// sooner, it is called again, after a delay that grows while it keeps failing.
// An error that wraps journal.ErrFenced gives up the lease.
type Work func(ctx context.Context, lease journal.Lease) error

// A pool is one replica's share of a stage.
type pool struct {
	TTL time.Duration // may be changed before Run

	// installation keeps apart the groups of installations that share a store.
	installation func() string
	// report hears why a journal's work cannot go on, and nil once it can.
	report func(ctx context.Context, journal string, err error)

	store  *journal.Store
	group  string
	member string
	log    *slog.Logger
	work   Work
	wake   chan struct{}

	mu      sync.Mutex
	wanted  map[string]bool // nil until Set is called; replaced, never changed
	writers map[string]*writer
}

// newPool returns a pool that shares journals with the others of its group.
func newPool(store *journal.Store, group string, log *slog.Logger, work Work) *pool {
	return &pool{
		TTL: DefaultTTL, store: store, group: group, member: rand.Text(), log: log, work: work,
		wake: make(chan struct{}, 1), writers: map[string]*writer{},
		installation: func() string { return "" }, report: func(context.Context, string, error) {},
	}
}

// Set names all the journals that the group must write. It does not block.
func (p *pool) Set(journals []string) {
	wanted := make(map[string]bool, len(journals))
	for _, name := range journals {
		wanted[name] = true
	}
	p.mu.Lock()
	p.wanted = wanted
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Owned returns the sorted names of the journals that this replica writes.
func (p *pool) Owned() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var names []string
	for name, w := range p.writers {
		if !w.stopping() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Run keeps this replica's share until ctx ends. It returns once all work has
// returned and the leases are free for other replicas.
func (p *pool) Run(ctx context.Context) {
	// The leases outlast ctx, so that the work can drain.
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var renewer, running sync.WaitGroup
	renewer.Go(func() { p.renew(renewing) })
	defer renewer.Wait()
	defer stopRenewing()
	defer running.Wait()
	defer p.leave(ctx)

	tick := time.NewTicker(p.TTL / 10)
	defer tick.Stop()
	var last retry.LastError
	for {
		err := p.balance(ctx, &running)
		if ctx.Err() != nil {
			return
		}
		if changed := last.Changed(err); changed && err != nil {
			p.log.Warn("cannot share out models; retrying", "stage", p.group, "error", err)
		} else if changed {
			p.log.Info("sharing out models again", "stage", p.group)
		}

		select {
		case <-tick.C:
		case <-p.wake:
		case <-ctx.Done():
			return
		}
	}
}

// renew renews all the leases in one call. It stops a writer only once the store
// says that its lease has ended: while the store cannot be reached, nothing can
// be committed either.
func (p *pool) renew(ctx context.Context) {
	for bus.Await(ctx, nil, p.TTL/5) {
		p.mu.Lock()
		writers := maps.Clone(p.writers)
		p.mu.Unlock()
		leases := make([]journal.Lease, 0, len(writers))
		for _, w := range writers {
			leases = append(leases, w.lease)
		}
		call, cancel := context.WithTimeout(ctx, p.TTL/2)
		ended, _ := p.store.RenewAll(call, leases, p.TTL) // Run logs an outage
		cancel()
		for _, lease := range ended {
			if w := writers[lease.Journal]; !w.stopping() {
				w.log.Info("lease ended; stopping the writer")
				w.stop()
			}
		}
	}
}

// balance moves this replica towards its share.
func (p *pool) balance(ctx context.Context, running *sync.WaitGroup) error {
	wanted := p.dropUnwanted()
	if wanted == nil {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, p.TTL/2)
	defer cancel()
	members, err := p.store.Attend(call, p.group+p.installation(), p.member, p.TTL)
	if err != nil {
		return err
	}
	share := share(len(wanted), len(members), slices.Index(members, p.member))
	held := p.shed(share)

	// Map order is random, so replicas seldom compete for the same lease.
	var failures error
	for name := range wanted {
		if held >= share || call.Err() != nil {
			break
		}
		if p.writes(name) {
			continue
		}
		lease, err := p.store.Acquire(call, name, p.TTL)
		if err == nil {
			p.start(ctx, running, lease)
			held++
		} else if !errors.Is(err, journal.ErrHeld) {
			failures = err
		}
	}
	return failures
}

// share returns how many of the journals fall to the member of the given
// rank. The shares differ by at most one and add up to all.
func share(journals, members, rank int) int {
	return (journals + members - 1 - rank) / max(members, 1)
}

func (p *pool) dropUnwanted() (wanted map[string]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, w := range p.writers {
		if !p.wanted[name] {
			w.stop()
		}
	}
	return p.wanted
}

// shed stops the writers beyond the share, and returns how many are left. The
// youngest go first: they have the least work to lose.
func (p *pool) shed(share int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	writers := slices.DeleteFunc(slices.Collect(maps.Values(p.writers)), (*writer).stopping)
	slices.SortFunc(writers, func(a, b *writer) int { return a.since.Compare(b.since) })
	keep := min(share, len(writers))
	for _, w := range writers[keep:] {
		w.stop()
	}
	return keep
}

// writes counts a writer that is still stopping, so that one process never
// runs two for a journal.
func (p *pool) writes(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.writers[name] != nil
}

func (p *pool) start(ctx context.Context, running *sync.WaitGroup, lease journal.Lease) {
	w := &writer{pool: p, lease: lease, since: time.Now(), log: p.log.With("journal", lease.Journal)}
	w.ctx, w.stop = context.WithCancel(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writers[lease.Journal] = w
	running.Go(func() {
		w.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.writers, lease.Journal)
	})
}

// leave lets the other replicas enlarge their shares at once.
func (p *pool) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.TTL/2)
	defer cancel()
	if _, err := p.store.Attend(ctx, p.group+p.installation(), p.member, 0); err != nil {
		p.log.Debug("could not leave the group; the membership will expire", "error", err)
	}
}

// Package replica keeps a copy of a model in memory, for whoever reads it: its
// graph and labels from their journals, and its forecast from the object store.
//
// No reader keeps an update waiting for long. A brief one holds a lock, and the
// update changes the copy in place. A long one pins the copy, and updates then
// go to a spare, which takes its place.
package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// maxPinned bounds the copies that long readers hold. Further long readers wait for them.
	maxPinned = 2
	// recheckAfter is how long a follower keeps a spare that it does not need, or
	// trusts that no notice of an overdue forecast has been lost.
	recheckAfter = 10 * time.Second
)

// ErrNotLoaded is returned while a follower has no version to lend.
var ErrNotLoaded = errors.New("the model has not been loaded from graph and risk yet")

// A Version is a labelled graph with its forecast.
type Version struct {
	// Model may be read only inside Read, Glance or after Load. The other fields never change.
	Model *engine.Explainer
	envelope.Graph
	Recipe    envelope.Recipe
	Summary   api.Summary
	Published *Forecast // nil before the first
	// Covered is the position up to which the forecast lacks nothing that the graph has learned.
	Covered uint64
	// LastMonitored is the position of the last batch to be monitored, or 0.
	LastMonitored uint64
}

// A Follower keeps one model up to date while Run lasts.
type Follower struct {
	// Moved is notified when another version is shown.
	Moved bus.Signal

	bus      *bus.Bus
	store    *journal.Store
	id       string
	progress *bus.Progress

	shown atomic.Pointer[Version]
	tried atomic.Bool // the journals have been read to their ends once

	keepsStart atomic.Bool
	start      atomic.Pointer[Start]

	// updating is held to change a copy in place, and shared by brief readers.
	updating sync.RWMutex
	pinning  sync.Mutex
	pins     map[*engine.Replica]int
	unpinned bus.Signal

	// The rest is for Run alone.
	place
	spares    []place
	published *Forecast
}

// NewFollower returns a follower that shows nothing before Run.
func NewFollower(b *bus.Bus, store *journal.Store, m *bus.Model) *Follower {
	return &Follower{bus: b, store: store, id: m.ID, progress: m.Progress, pins: map[*engine.Replica]int{}}
}

// Load returns the latest version of a model, as a copy that is the caller's own and never changes.
func Load(ctx context.Context, b *bus.Bus, store *journal.Store, m *bus.Model) (*Version, error) {
	f := NewFollower(b, store, m)
	err := f.readForecast(ctx)
	for err == nil && !f.Tried() {
		_, err = f.step(ctx)
	}
	if err == nil && f.Shown() == nil {
		err = ErrNotLoaded
	}
	return f.Shown(), err
}

// Shown returns the latest version, or nil if there is none yet.
func (f *Follower) Shown() *Version { return f.shown.Load() }

// Tried reports whether the model has been loaded, or found to have nothing usable.
func (f *Follower) Tried() bool { return f.tried.Load() }

// Run follows the model until ctx ends. While it cannot, the model's status says so under the name of the work.
func (f *Follower) Run(ctx context.Context, work string) {
	var announced <-chan struct{}
	for outdated := true; ctx.Err() == nil; {
		var idle bool
		_ = f.bus.Retry(ctx, f.id, work, func() (err error) { // it fails only with ctx
			var unread error
			if announced == nil {
				announced, unread = forecastsOf(f.bus, f.id).Watch(ctx)
			}
			select {
			case <-announced:
				outdated = true
			default:
			}
			if outdated && unread == nil {
				unread = f.readForecast(ctx)
				outdated = unread != nil
			}
			idle, err = f.step(ctx)
			if _, unusable := errors.AsType[unusableError](err); unusable || stage.Damaged(err) {
				f.place, f.spares = place{}, nil
				f.tried.Store(true)
			}
			return errors.Join(unread, err)
		})
		if idle {
			outdated = !f.awaitLabels(ctx, announced)
		}
	}
}

// awaitLabels waits for the risk journal to move. It returns false sooner if there may be another forecast.
func (f *Follower) awaitLabels(ctx context.Context, announced <-chan struct{}) (moved bool) {
	shown := f.Shown()
	overdue := shown != nil && (shown.Covered < shown.Learned || shown.Model.Replica != f.replica)
	if overdue || len(f.spares) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, recheckAfter)
		defer cancel()
	}
	moved = f.store.Wait(ctx, envelope.RiskJournal(f.id), f.risk, announced)
	if ctx.Err() != nil {
		f.spares = nil
	}
	return moved
}

func (f *Follower) readForecast(ctx context.Context) error {
	published, err := LatestForecast(ctx, f.bus, f.id, f.published)
	if err == nil {
		f.published = published
	}
	return err
}

// show lets the copy answer, with the latest forecast that suits it.
//
// A copy that is being made again after a loss waits until it has caught up with
// the one that is shown, or with a stream that is shorter. One of new settings
// waits for its forecast.
func (f *Follower) show() {
	if !f.labelled {
		return
	}
	old := cmp.Or(f.Shown(), &Version{})
	v := &Version{Graph: f.header, Recipe: f.recipe, LastMonitored: f.replica.LastMonitored()}
	for _, p := range []*Forecast{old.Published, f.published} {
		if p != nil && p.Recipe == v.Recipe && p.Grown <= v.Learned {
			v.Published = p
		}
	}
	if old.Model != nil && old.Model.Replica != f.replica {
		acknowledged, _, _ := f.progress.Positions()
		lacksForecast := v.Published == nil && old.Published != nil && v.Recipe != old.Recipe && v.Grown > 0
		if lacksForecast || v.Reached.Position < min(old.Reached.Position, acknowledged) {
			return
		}
	}

	published := cmp.Or(v.Published, &Forecast{})
	v.Model = f.replica.WithForecast(published.Predictor, published.Note)
	v.Summary, v.Covered = v.Model.Summary(), published.Grown
	if published.Grown >= v.Grown {
		v.Covered = v.Learned
	} else if v.Published == old.Published && v.Recipe == old.Recipe {
		v.Covered = min(max(v.Covered, old.Covered), v.Learned)
	}
	f.shown.Store(v)
	f.Moved.Notify()
}

// Want asks for a forecast that has learned through a position, once the graph has.
// Whoever waits for one calls it again every second or so, since a notice may be lost.
func (f *Follower) Want(position uint64) {
	if v := f.Shown(); v != nil && v.Covered < position && position <= v.Learned {
		f.bus.WantForecast(f.id, min(position, v.Grown))
	}
}

// Glance calls use with the shown version, for a reader that needs only milliseconds.
func (f *Follower) Glance(use func(*Version) error) error {
	f.updating.RLock()
	defer f.updating.RUnlock()
	v := f.Shown()
	if v == nil {
		return ErrNotLoaded
	}
	return use(v)
}

// Read calls use with the shown version, which stays as it is for as long as use takes.
func (f *Follower) Read(ctx context.Context, use func(*Version) error) error {
	for {
		unpinned := f.unpinned.Next()
		var pinned *Version
		err := f.Glance(func(v *Version) error {
			if f.pin(v.Model.Replica) {
				pinned = v
			}
			return nil
		})
		if err != nil {
			return err
		}
		if pinned != nil {
			defer f.unpin(pinned.Model.Replica)
			return use(pinned)
		}
		if !bus.Wait(ctx, unpinned) {
			return ctx.Err()
		}
	}
}

func (f *Follower) pin(r *engine.Replica) bool {
	f.pinning.Lock()
	defer f.pinning.Unlock()
	if f.pins[r] == 0 && len(f.pins) == maxPinned {
		return false
	}
	f.pins[r]++
	return true
}

func (f *Follower) unpin(r *engine.Replica) {
	f.pinning.Lock()
	defer f.pinning.Unlock()
	f.pins[r]--
	if f.pins[r] == 0 {
		delete(f.pins, r)
		f.unpinned.Notify()
	}
}

func (f *Follower) isPinned(r *engine.Replica) bool {
	f.pinning.Lock()
	defer f.pinning.Unlock()
	return f.pins[r] > 0
}

// takeSpare leaves the present copy to its readers, and goes on with one that has none.
func (f *Follower) takeSpare() {
	var next place
	if free := slices.IndexFunc(f.spares, func(p place) bool { return !f.isPinned(p.replica) }); free >= 0 {
		next = f.spares[free]
		f.spares = slices.Delete(f.spares, free, free+1)
	}
	f.spares, f.place = append(f.spares, f.place), next
}

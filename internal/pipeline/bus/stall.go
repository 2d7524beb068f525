package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
)

// A stall travels as a notice that is repeated while it lasts. It therefore needs
// no room in a store, and it expires if the process that reported it dies.
const stallRepeat = time.Second

type stallKey struct{ model, work string }

// An ownStall is one that this process has reported.
type ownStall struct {
	api.Stall
	logged retry.LastError
	ctx    context.Context // ends with the stall
	end    context.CancelFunc
}

type heardStall struct {
	api.Stall
	at time.Time
}

// Report says that some work on a model, such as "graph" or "monitor", cannot go
// on, or with a nil error that it can. The first line of the error shows in the
// model's status on every replica, from a second after the first report until
// the work reports nil or ctx ends. Each new cause is logged once.
//
// It does not block, and is cheap enough to call after every step.
func (b *Bus) Report(ctx context.Context, id, work string, err error) {
	key, m := stallKey{id, work}, b.ByID(id)
	b.stalling.Lock()
	defer b.stalling.Unlock()
	stall := b.stalls[key]
	if err == nil || m == nil {
		b.endStall(key, stall)
		return
	}
	if ctx.Err() != nil {
		return
	}
	if stall == nil || stall.ctx.Err() != nil {
		stall = &ownStall{Stall: api.Stall{Work: work, Since: time.Now().UTC()}}
		stall.ctx, stall.end = m.Context(ctx)
		b.stalls[key] = stall
		go b.repeatStall(key, stall)
	}
	firstLine, _, _ := strings.Cut(err.Error(), "\n")
	stall.Reason = fmt.Sprintf("%.500s", firstLine)
	if stall.logged.Changed(err) {
		b.log.Warn("work on a model cannot go on; retrying", "model", m.Name, "work", work, "error", err)
	}
}

// Retry calls attempt until it succeeds or returns a retry.Final error, or ctx
// ends, and reports the work as stalled meanwhile. An attempt must not wait for
// more work to arrive: the stall would show for as long.
func (b *Bus) Retry(ctx context.Context, id, work string, attempt func() error) error {
	defer b.Report(ctx, id, work, nil)
	return retry.Store.Do(ctx, func() error {
		err := attempt()
		if !retry.IsFinal(err) {
			b.Report(ctx, id, work, err)
		}
		return err
	})
}

func (b *Bus) repeatStall(key stallKey, stall *ownStall) {
	for Await(stall.ctx, nil, stallRepeat) {
		b.stalling.Lock()
		if b.stalls[key] == stall {
			b.announceStall(key.model, stall.Stall)
		}
		b.stalling.Unlock()
	}
	b.stalling.Lock()
	defer b.stalling.Unlock()
	b.endStall(key, stall)
}

// endStall withdraws a stall, unless it has been already. The caller holds b.stalling.
func (b *Bus) endStall(key stallKey, stall *ownStall) {
	if stall != nil && b.stalls[key] == stall {
		stall.end()
		delete(b.stalls, key)
		b.announceStall(key.model, api.Stall{Work: key.work})
	}
}

// announceStall tells every process of a stall. One with no reason is withdrawn.
func (b *Bus) announceStall(id string, stall api.Stall) {
	if m := b.ByID(id); m != nil {
		m.noteStall(stall) // NATS may be the cause
	}
	if encoded, err := json.Marshal(stall); err == nil {
		b.announce(noticeStall, id, 0, encoded...)
	}
}

func (p *Progress) noteStall(stall api.Stall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalls = slices.DeleteFunc(p.stalls, func(heard heardStall) bool { return heard.Work == stall.Work })
	if stall.Reason != "" {
		p.stalls = append(p.stalls, heardStall{stall, time.Now()})
	}
}

// Stalls returns the work on the model that cannot go on in any process, sorted by name.
func (p *Progress) Stalls() (stalls []api.Stall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, heard := range p.stalls {
		if time.Since(heard.at) < noticeExpiry {
			stalls = append(stalls, heard.Stall)
		}
	}
	slices.SortFunc(stalls, func(a, b api.Stall) int { return strings.Compare(a.Work, b.Work) })
	return stalls
}

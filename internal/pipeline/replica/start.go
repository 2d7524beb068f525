package replica

import (
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
)

// A Start is the ledger of a log in which nothing has been monitored yet.
// A monitor that begins there need not read what came before.
type Start struct {
	Recipe  envelope.Recipe
	Reached bus.Anchor
	Ledger  *ledger.Ledger // the taker's own
}

// KeepStart makes Run keep the last Start that it passes, for TakeStart. Call it before Run.
func (f *Follower) KeepStart() { f.keepsStart.Store(true) }

// DropStart undoes KeepStart, and frees what has been kept.
func (f *Follower) DropStart() {
	f.keepsStart.Store(false)
	f.start.Store(nil)
}

// TakeStart returns the latest Start, or nil if the journal no longer goes back to one.
func (f *Follower) TakeStart() *Start {
	f.updating.RLock()
	defer f.updating.RUnlock()
	if v := f.Shown(); v != nil && v.LastMonitored == 0 {
		return &Start{v.Recipe, v.Reached, v.Model.Ledger().Clone()}
	}
	return f.start.Swap(nil)
}

// passStart is called before the copy takes a record of the graph journal.
func (f *Follower) passStart(record []byte) {
	if !f.keepsStart.Load() || f.replica == nil || f.replica.LastMonitored() > 0 {
		return
	}
	if next, _, err := envelope.Open[envelope.Graph](record); err == nil && next.Monitored {
		f.start.Store(&Start{f.recipe, f.header.Reached, f.replica.Ledger().Clone()})
	}
}

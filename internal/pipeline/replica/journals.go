package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
)

// A place is a copy of the model, and how far it has read. The risk journal
// leads: each of its records names a record of the graph journal, and the copy
// moves to that record and takes its labels in one step.
type place struct {
	replica     *engine.Replica // at graph; it need not be the shown one
	header      envelope.Graph
	recipe      envelope.Recipe
	graph, risk journal.Cursor
	labelled    bool             // the replica has the labels of risk
	ahead       []journal.Record // of the graph journal, after graph
}

// errPinned means that the copy cannot be changed, because a long reader holds it.
var errPinned = errors.New("the copy is pinned")

// errApart means that the journals do not tell one history, as after a loss that is not mended yet.
var errApart = fmt.Errorf("%w: the labels are not the graph's", journal.ErrDiverged)

// An unusableError is a fault of what a journal holds, not of reaching it.
type unusableError struct{ error }

// step takes the next records of the risk journal, and reports whether there were none.
func (f *Follower) step(ctx context.Context) (idle bool, err error) {
	records, err := stage.Read(ctx, f.store, envelope.RiskJournal(f.id), f.risk)
	if err != nil {
		return false, err
	}
	for _, record := range records {
		if err := f.take(ctx, record); errors.Is(err, errPinned) {
			f.takeSpare()
			return false, nil
		} else if err != nil {
			return false, err
		}
		f.risk = record.Cursor
	}
	if len(records) == 0 {
		f.show() // a forecast may have come, or the stream may have turned out to be shorter
	}
	// A busy model's journal may never be seen to end.
	if len(records) == 0 || f.labelled && !records[0].Snapshot {
		f.tried.Store(true)
	}
	return len(records) == 0, nil
}

// take moves to a record of the risk journal.
func (f *Follower) take(ctx context.Context, record journal.Record) error {
	header, labels, err := envelope.Open[envelope.Risk](record.Data)
	if err != nil {
		return unusableError{err}
	}
	due, reachable, err := f.readTo(ctx, header.Graph)
	if err != nil {
		return err
	}
	opens := len(due) > 0 && due[0].Snapshot
	if usable := reachable && (record.Snapshot || f.labelled && !opens); !usable {
		// A snapshot has overtaken these labels. Risk follows each with whole ones.
		f.labelled = false
		return nil
	}
	if !opens {
		f.updating.Lock()
		defer f.updating.Unlock()
		if f.isPinned(f.replica) {
			return errPinned
		}
	}
	f.labelled, f.ahead = true, f.ahead[len(due):]
	if err := f.apply(due, labels); err != nil {
		if shown := f.Shown(); !opens && shown != nil && shown.Model.Replica == f.replica {
			f.shown.Store(nil) // it is half changed
		}
		return unusableError{err}
	}
	f.show()
	return nil
}

// readTo returns the records that lead to the target, or false if the graph journal has only a later snapshot.
func (f *Follower) readTo(ctx context.Context, target journal.Cursor) (due []journal.Record, reachable bool, err error) {
	for {
		end := f.graph
		if len(f.ahead) > 0 {
			end = f.ahead[len(f.ahead)-1].Cursor
		}
		if end.Number >= target.Number {
			break
		}
		records, err := stage.Read(ctx, f.store, envelope.GraphJournal(f.id), end)
		switch {
		case err != nil:
			return nil, false, err
		case len(records) == 0:
			return nil, false, errApart
		case records[0].Snapshot:
			f.ahead = records
		default:
			f.ahead = append(f.ahead, records...)
		}
	}
	if f.graph == target {
		return nil, true, nil
	}
	if len(f.ahead) > 0 && f.ahead[0].Snapshot && f.ahead[0].Cursor.Number > target.Number {
		return nil, false, f.checkAhead(ctx)
	}
	for i, record := range f.ahead {
		if record.Cursor == target {
			return f.ahead[:i+1], true, nil
		}
	}
	return nil, false, errApart
}

// checkAhead makes sure that a snapshot which waits for its labels is still the journal's.
func (f *Follower) checkAhead(ctx context.Context) error {
	head, err := f.store.Head(ctx, envelope.GraphJournal(f.id))
	if err == nil && head.Cursor.Number < f.ahead[0].Cursor.Number {
		return errApart
	}
	return err
}

func (f *Follower) apply(due []journal.Record, labels []byte) (err error) {
	defer stage.Catch(&err)
	for _, record := range due {
		f.passStart(record.Data)
		if f.replica, f.header, err = envelope.Follow(f.replica, record); err != nil {
			return err
		}
		f.graph = record.Cursor
		if record.Snapshot {
			f.recipe = envelope.RecipeOf(f.replica.Schema(), f.header.LogVersion)
		}
	}
	return f.replica.ApplyLabels(labels)
}

package explain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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

// A follower keeps one model in memory. The risk journal leads: each of its
// records names a record of the graph journal, and the model moves to that
// record and takes its labels in one step.
type follower struct {
	service  *Service
	id       string
	progress *bus.Progress
	log      *slog.Logger
	lasting  context.Context
	stop     context.CancelFunc

	// Changing the shown model takes pin, then brief. A long reader holds pin
	// and a short one brief. A change that waits for a long reader thus does not
	// wait in front of the short ones, which would stall them too.
	pin, brief sync.RWMutex
	shown      atomic.Pointer[version] // nil until there is one
	moved      bus.Signal              // shown has changed
	tried      atomic.Bool             // the journals have been read to their ends once

	freshness

	place // for run alone
}

// A version is a labelled model, with what was true of it when it was shown.
type version struct {
	model *engine.Model
	envelope.Graph
	summary api.Summary
}

// place is how far a follower has read.
type place struct {
	model       *engine.Model // at graph; it need not be the shown one
	header      envelope.Graph
	graph, risk journal.Cursor
	labelled    bool             // the model has the labels of risk
	ahead       []journal.Record // of the graph journal, after graph
}

// errApart means that the journals do not tell one history, as after a loss that is not mended yet.
var errApart = fmt.Errorf("%w: the labels are not the graph's", journal.ErrDiverged)

func (f *follower) run(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		err := f.step(ctx)
		if err != nil && ctx.Err() == nil {
			if !failing && f.service.bus.ByID(f.id) != nil {
				f.log.Warn("cannot follow the journals; answering from memory", "error", err)
			}
			if _, unusable := errors.AsType[unusableError](err); unusable || stage.Damaged(err) {
				f.place = place{}
				f.tried.Store(true)
			}
			bus.Await(ctx, nil, 250*time.Millisecond)
		}
		failing = err != nil
	}
}

// An unusableError is a fault of what a journal holds, not of reaching it.
type unusableError struct{ error }

func (f *follower) step(ctx context.Context) error {
	read := stage.Next
	if !f.tried.Load() {
		read = stage.Read
	}
	records, err := read(ctx, f.service.store, envelope.RiskJournal(f.id), f.risk)
	if err != nil {
		return err
	}
	for _, record := range records {
		if err := f.take(ctx, record); err != nil {
			return err
		}
		f.risk = record.Cursor
	}
	if shown := f.shown.Load(); len(records) == 0 && f.labelled && shown != nil && shown.model != f.model {
		f.show() // the stream may have turned out to be shorter
	}
	// A busy model's journal may never be seen to end.
	if len(records) == 0 || f.labelled && !records[0].Snapshot {
		f.tried.Store(true)
	}
	return nil
}

// take moves to a record of the risk journal.
func (f *follower) take(ctx context.Context, record journal.Record) error {
	header, labels, err := envelope.Open[envelope.Risk](record.Data)
	if err != nil {
		return unusableError{err}
	}
	due, reachable, err := f.readTo(ctx, header.Graph)
	if err != nil {
		return err
	}
	opens := len(due) > 0 && due[0].Snapshot
	if f.labelled = reachable && (record.Snapshot || f.labelled && !opens); !f.labelled {
		// A snapshot has overtaken these labels. Risk follows each with whole ones.
		return nil
	}
	f.ahead = f.ahead[len(due):]

	shown := f.shown.Load()
	inPlace := !opens && shown != nil && shown.model == f.model
	if inPlace {
		f.pin.Lock()
		defer f.pin.Unlock()
		f.brief.Lock()
		defer f.brief.Unlock()
	}
	if err := f.apply(due, labels); err != nil {
		if inPlace {
			f.shown.Store(nil) // it is half changed
		}
		return unusableError{err}
	}
	f.show()
	return nil
}

// readTo returns the records that lead to the target, or false if the graph journal has only a later snapshot.
func (f *follower) readTo(ctx context.Context, target journal.Cursor) (due []journal.Record, reachable bool, err error) {
	for {
		end := f.graph
		if len(f.ahead) > 0 {
			end = f.ahead[len(f.ahead)-1].Cursor
		}
		if end.Number >= target.Number {
			break
		}
		records, err := stage.Read(ctx, f.service.store, envelope.GraphJournal(f.id), end)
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
func (f *follower) checkAhead(ctx context.Context) error {
	head, err := f.service.store.Head(ctx, envelope.GraphJournal(f.id))
	if err == nil && head.Cursor.Number < f.ahead[0].Cursor.Number {
		return errApart
	}
	return err
}

func (f *follower) apply(due []journal.Record, labels []byte) (err error) {
	defer catch(&err)
	for _, record := range due {
		if f.model, f.header, err = envelope.Follow(f.model, record); err != nil {
			return err
		}
		f.graph = record.Cursor
	}
	if err := f.model.ApplyLabels(labels); err != nil {
		return err
	}
	f.model.Forecaster().FamiliarWithin() // brings the forecast up to date, which the first query would otherwise wait for
	return nil
}

// show lets the model answer. One that is being made again after a loss waits
// until it has caught up with the one in memory, or with a stream that is shorter.
func (f *follower) show() {
	acknowledged, _, _ := f.progress.Positions()
	if shown := f.shown.Load(); shown != nil && shown.model != f.model && f.header.Reached.Position < min(shown.Reached.Position, acknowledged) {
		return
	}
	f.shown.Store(&version{f.model, f.header, f.model.Summary()})
	f.behindSince()
	f.moved.Notify()
}

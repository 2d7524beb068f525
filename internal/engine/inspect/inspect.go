// Package inspect looks for damage in what each producer sends to a model. Every
// state is checked for wild and stuck values. The checks that files get cost more,
// so they follow some episodes of a few producers at a time.
package inspect

import (
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/geometry"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/kernel/rowwise"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// An Inspector notes what it finds in a ledger, which stores it. Its own state
// is not stored: a new inspector gathers its evidence anew.
type Inspector struct {
	schema *spec.Schema
	usual  *geometry.Bounds // or nil
	ledger *ledger.Ledger

	seen    geometry.Bounds // scratch
	repeats map[int64]int   // by ordinal: how often an open episode has just repeated its state, if at all
	audits  *audits         // or nil
}

// New returns an inspector. With audit it also runs the checks that files get.
func New(schema *spec.Schema, usual *geometry.Bounds, l *ledger.Ledger, audit bool) *Inspector {
	in := &Inspector{schema: schema, usual: usual, ledger: l, repeats: map[int64]int{}}
	if audit {
		in.audits = &audits{schema: schema, ledger: l, byProducer: map[string]*producerAudit{}}
	}
	return in
}

// Watch takes what the ledger has returned for a batch.
func (in *Inspector) Watch(batch *episode.Batch, runs []ledger.Run, abandoned []int64) {
	note := func(kind, message string) {
		if message != "" {
			in.ledger.Note(api.Damage{Producer: batch.Producer, Agent: batch.Agent, Kind: kind, Message: message})
		}
	}
	note(api.Wild, in.wild(runs))
	for _, run := range runs {
		note(api.Stuck, in.stuck(run))
	}
	for _, ordinal := range abandoned {
		delete(in.repeats, ordinal)
	}
	if in.audits != nil {
		in.audits.watch(batch, runs)
	}
}

const remedy = "If that is a fault, stop the producer and take it out with `brink forget MODEL --producer ID`"

// wild describes the runs' first value that is far beyond all that is usual, or returns "".
func (in *Inspector) wild(runs []ledger.Run) string {
	if in.usual == nil || len(runs) == 0 {
		return ""
	}
	first := runs[0].States.Row(0)
	in.seen.Low, in.seen.High = append(in.seen.Low[:0], first...), append(in.seen.High[:0], first...)
	for _, run := range runs {
		rowwise.Bound(in.seen.Low, in.seen.High, run.States.Values)
	}
	if in.usual.Outside(in.seen.Low) < 0 && in.usual.Outside(in.seen.High) < 0 {
		return ""
	}
	for _, run := range runs {
		for i := range run.States.Len() {
			if f := in.usual.Outside(run.States.Row(i)); f >= 0 {
				return fmt.Sprintf("%.60q is %g (episode %.40q, step %d), far beyond its values in ordinary episodes. %s",
					in.schema.Features()[f], run.States.Row(i)[f], run.Episode, run.FirstStep+int64(i), remedy)
			}
		}
	}
	return ""
}

// stuck describes an episode whose run ends with one state over and over, or returns "".
func (in *Inspector) stuck(run ledger.Run) string {
	// On a grid, an agent may well push against a wall until its time is up.
	const tooOften, tooOftenOnGrid = 2_000, 20_000
	last, repeats := run.States.Row(run.Steps()), 0
	for repeats < run.Steps() && slices.Equal(run.States.Row(run.Steps()-repeats-1), last) {
		repeats++
	}
	if repeats == run.Steps() && run.Continues {
		repeats += in.repeats[run.Ordinal]
	}
	if repeats == 0 || run.IsLast() {
		delete(in.repeats, run.Ordinal)
	} else {
		in.repeats[run.Ordinal] = repeats
	}
	isFraction := func(v float32) bool { return float64(v) != math.Trunc(float64(v)) }
	if repeats < tooOften || repeats < tooOftenOnGrid && !slices.ContainsFunc(last, isFraction) {
		return ""
	}
	return fmt.Sprintf("episode %.40q repeats one state %d times, up to step %d, as a frozen simulator or a reused buffer does. %s",
		run.Episode, repeats, run.FirstStep+int64(run.Steps()), remedy)
}

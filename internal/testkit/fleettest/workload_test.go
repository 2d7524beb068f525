//go:build fleet

package fleettest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

const producerCount = 32

// paced holds the producers to what the machine can merge, however busy it is.
var paced = []string{"BRINK_MAX_BACKLOG=50"}

var features = []string{"x", "y", "z"}

// models covers the ways in which a graph comes about. Those with no range
// are rebuilt as their logs grow, and so during the faults.
var models = map[string]spec.Settings{
	"automatic": {Features: features},
	"ruled":     {Features: features, Epsilon: spec.FixedEpsilon(0.1), Scale: spec.MinMax, Range: declared.Range, Risky: "abs(y) > 3"},
	"declared":  declared,
	watched:     declared,
	"lattice":   {Features: features, Epsilon: spec.FixedEpsilon(0)},
}

// declared needs no sample, so its model is never rebuilt.
var declared = spec.Settings{
	Features: features, Epsilon: spec.FixedEpsilon(0.08), Scale: spec.MinMax,
	Range: &spec.Range{Min: []float64{-4, -4, -4}, Max: []float64{4, 4, 4}},
}

// The watched model learns once, and is then only monitored. Its alerts do not depend on when a forecast was fitted.
const watched = "watched"

var modelNames = []string{"automatic", "ruled", watched, "lattice"}

// A walker plays interleaved episodes of a random walk that is fatal past x = 2.
type walker struct {
	name     string
	mode     episode.Mode
	lattice  bool
	random   *rand.Rand
	sequence uint64
	started  int
	open     [3]episode.Segment // where each episode stands
}

func newWalker(name string, seed uint64) *walker {
	return &walker{name: name, random: rand.New(rand.NewPCG(seed, 0))}
}

func (w *walker) next() *episode.Batch {
	w.sequence++
	batch := &episode.Batch{Producer: w.name, Sequence: w.sequence, Mode: w.mode}
	for i, segment := range w.open {
		if segment.Episode == "" {
			w.started++
			segment = episode.Segment{Episode: fmt.Sprint("e", w.started), States: episode.Rows{Width: 3, Values: make([]float32, 3)}}
		}
		goesOn := true
		for steps := 1 + w.random.IntN(12); steps > 0 && goesOn; steps-- {
			goesOn = w.step(&segment)
		}
		batch.Segments = append(batch.Segments, segment)
		w.open[i] = episode.Segment{}
		if last := segment.Steps(); goesOn {
			w.open[i] = episode.Segment{Episode: segment.Episode, FirstStep: segment.FirstStep + int64(last), States: segment.States.Slice(last, last+1)}
		}
	}
	return batch
}

func (w *walker) step(s *episode.Segment) (goesOn bool) {
	for _, value := range s.States.Row(s.Steps()) {
		moved := 0.9*float64(value) + 0.5*w.random.NormFloat64()
		if w.lattice {
			moved = math.Round(moved)
		}
		s.States.Values = append(s.States.Values, float32(moved))
	}
	switch {
	case s.States.Row(s.Steps())[0] >= 2:
		s.End = episode.Fatal
	case s.FirstStep+int64(s.Steps()) == 30:
		s.End = episode.Safe
	default:
		return true
	}
	return false
}

type batchID struct {
	producer string
	sequence uint64
}

// A receipt is what the producers know of one model: all that was acknowledged.
type receipt struct {
	batches               map[batchID][sha256.Size]byte
	transitions, episodes int64 // to be learned
	position              uint64
}

func digest(batch *episode.Batch) [sha256.Size]byte {
	encoded, _ := batch.AppendBinary(nil) // appending cannot fail
	return sha256.Sum256(encoded)
}

// A workload sends batches to the models and keeps the receipts.
type workload struct {
	f       *Fleet
	seed    uint64
	refused atomic.Int64 // for lack of room

	mu       sync.Mutex
	receipts map[string]receipt
	walkers  uint64
}

// newWorkload creates the named models.
func (f *Fleet) newWorkload(seed uint64, names ...string) *workload {
	w := &workload{f: f, seed: seed, receipts: map[string]receipt{}}
	for _, name := range names {
		settings, listed := models[name]
		if !listed {
			settings = declared
		}
		_, err := f.Client.Model(name).Create(f.t.Context(), api.Settings{Settings: settings})
		testbed.Check(f.t, err)
		w.receipts[name] = receipt{batches: map[batchID][sha256.Size]byte{}}
	}
	if slices.Contains(names, watched) {
		teacher := newWalker("teacher", seed)
		for range 200 {
			testbed.Check(f.t, w.send(f.t.Context(), watched, teacher.next()))
		}
		_, err := f.Client.Model(watched).Wait(f.t.Context(), w.receipts[watched].position)
		testbed.Check(f.t, err)
	}
	return w
}

func (w *workload) walker(name string) *walker {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.walkers++
	walker := newWalker(fmt.Sprint("producer-", w.walkers), w.seed<<16+w.walkers)
	walker.lattice = name == "lattice"
	if name == watched {
		walker.mode = episode.Monitor
	} else if w.walkers%5 == 0 {
		walker.mode = episode.MonitorAndLearn
	}
	return walker
}

func (w *workload) acknowledged(name string, batch *episode.Batch, position uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.receipts[name]
	r.batches[batchID{batch.Producer, batch.Sequence}] = digest(batch)
	r.position = max(r.position, position)
	if batch.Mode != episode.Monitor {
		r.transitions += int64(batch.Steps())
		for _, segment := range batch.Segments {
			if segment.FirstStep == 0 {
				r.episodes++
			}
		}
	}
	w.receipts[name] = r
}

// copyReceipts returns the receipts as they are now.
func (w *workload) copyReceipts() map[string]receipt {
	w.mu.Lock()
	defer w.mu.Unlock()
	receipts := maps.Clone(w.receipts)
	for name, r := range receipts {
		r.batches = maps.Clone(r.batches)
		receipts[name] = r
	}
	return receipts
}

func (w *workload) send(ctx context.Context, name string, batch *episode.Batch) error {
	return retry.Policy{First: time.Second / 4, Longest: time.Second, Patience: testbed.Patience}.Do(ctx, func() error {
		position, err := w.f.Client.Model(name).Ingest(ctx, batch)
		if api.CodeOf(err) == api.StorageFull { // the client leaves that to its caller
			w.refused.Add(1)
			return err
		}
		if err == nil {
			w.acknowledged(name, batch, position)
		}
		return retry.Final(err)
	})
}

// feed sends so many batches from a new producer to each model.
func (w *workload) feed(batches int) {
	w.f.t.Helper()
	for name := range w.copyReceipts() {
		walker := w.walker(name)
		for range batches {
			testbed.Check(w.f.t, w.send(w.f.t.Context(), name, walker.next()))
		}
	}
}

// produce runs all the producers, spread over modelNames, until the function
// that it returns is called. That waits for the last acknowledgements.
func (w *workload) produce() func() {
	going, cancel := context.WithCancel(w.f.t.Context())
	var producers sync.WaitGroup
	var failures [producerCount]error
	for i := range producerCount {
		name := modelNames[i%len(modelNames)]
		walker := w.walker(name)
		producers.Go(func() {
			for going.Err() == nil {
				sent := time.Now()
				if err := w.send(w.f.t.Context(), name, walker.next()); err != nil && w.f.t.Context().Err() == nil {
					failures[i] = fmt.Errorf("%s gave up on %s: %w", walker.name, name, err)
					return
				}
				// A slow answer means a busy machine, which must have time left to recover.
				bus.Await(going, nil, rand.N(400*time.Millisecond)+min(40*time.Since(sent), 6*time.Second))
			}
		})
	}
	stop := sync.OnceFunc(func() {
		cancel()
		producers.Wait()
	})
	w.f.t.Cleanup(stop)
	return func() {
		stop()
		testbed.Check(w.f.t, errors.Join(failures[:]...))
	}
}

// awaitFlow waits until a batch sent now is in the graph that answers, for each model.
func (w *workload) awaitFlow() {
	w.f.t.Helper()
	w.feed(1)
	for name, r := range w.copyReceipts() {
		testbed.Eventually(w.f.t, "a new batch of "+name+" to be visible", func() error {
			status, err := w.f.Client.Model(name).Status(w.f.t.Context())
			if err == nil && status.Visible < r.position {
				err = fmt.Errorf("it is at %d of %d: %+v %+v", status.Visible, r.position, status.Lag, status.Staleness)
			}
			return err
		})
	}
}

// sendUntilRefused returns the first batch for the declared model that ingest does not take at the first attempt, and why.
func (w *workload) sendUntilRefused(walker *walker, atMost int) (*episode.Batch, error) {
	const name = "declared"
	w.f.t.Helper()
	direct := w.f.At(w.f.Services["ingest"][0], name)
	for range atMost {
		batch := walker.next()
		position, err := direct.Ingest(w.f.t.Context(), batch)
		if err != nil {
			return batch, err
		}
		w.acknowledged(name, batch, position)
	}
	w.f.t.Fatalf("%s took %d batches and refused none", name, atMost)
	return nil, nil
}

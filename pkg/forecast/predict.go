package forecast

import (
	"context"
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/pkg/episode"
)

const (
	// blockSize is the number of states that go through the networks together.
	blockSize = 96
	// unfamiliarRisk is the least risk of a state that is far from all that was logged.
	unfamiliarRisk = 0.1
)

// Risks returns each state's probability of a failure within the model's horizon, using all cores.
func (f *Forecast) Risks(ctx context.Context, states States) ([]float64, error) {
	return f.RisksWithin(ctx, states, f.Description.Horizon)
}

// Assess returns what Risks and Familiar do, in the time of the first.
func (f *Forecast) Assess(ctx context.Context, states States) (risks []float64, familiar []bool, err error) {
	risks, familiar = make([]float64, states.Len()), make([]bool, states.Len())
	return risks, familiar, f.inBlocks(ctx, states, func(w *workspace, first int, moments []moment) {
		w.predict(moments, f.horizonBin+1)
		for i := range moments {
			risks[first+i], familiar[first+i] = w.risk(i, f.horizonBin), w.found[i].novelty <= 1
		}
	})
}

// RisksWithin is Risks for any horizon up to the last of Info().Horizons. Between two of those, risk is interpolated linearly.
func (f *Forecast) RisksWithin(ctx context.Context, states States, horizon int) ([]float64, error) {
	edges := f.Description.Horizons
	if last := edges[len(edges)-1]; horizon < 1 || horizon > last {
		return nil, fmt.Errorf("the horizon must be between 1 and %d, not %d; fit with a longer horizon to see further", last, horizon)
	}
	bin := binOf(edges, horizon)
	short := float64(edges[bin]-horizon) / float64(edges[bin]-startOf(edges, bin))
	risks := make([]float64, states.Len())
	err := f.inBlocks(ctx, states, func(w *workspace, first int, moments []moment) {
		w.predict(moments, bin+1)
		for i := range moments {
			risk, before := w.risk(i, bin), 0.0
			if bin > 0 {
				before = w.risk(i, bin-1)
			}
			risks[first+i] = risk - short*(risk-before)
		}
	})
	if err != nil {
		return nil, err
	}
	return risks, nil
}

// Familiar reports for each state whether the log holds states like it. It is quicker than a risk.
func (f *Forecast) Familiar(ctx context.Context, states episode.Rows) ([]bool, error) {
	familiar := make([]bool, states.Len())
	return familiar, f.inBlocks(ctx, States{Rows: states}, func(w *workspace, first int, moments []moment) {
		for i, m := range moments {
			if w.table == nil {
				familiar[first+i] = w.novelty(m.state) <= 1
			} else {
				_, novelty := w.nearestRow(m.state)
				familiar[first+i] = novelty <= 1
			}
		}
	})
}

// inBlocks checks the states, and hands them to do a block at a time, on all cores.
func (f *Forecast) inBlocks(ctx context.Context, states States, do func(w *workspace, first int, moments []moment)) error {
	if states.Len() == 0 {
		return ctx.Err()
	}
	if err := f.schema.CheckStates(states.Rows); err != nil {
		return err
	}
	faults := make([]error, (states.Len()+blockSize-1)/blockSize)
	parallel.For(len(faults), 1, func(block int) {
		if ctx.Err() != nil {
			return
		}
		w, first := f.takeWorkspace(), block*blockSize
		defer f.workspaces.Put(w)
		if faults[block] = w.gather(states, first, min(first+blockSize, states.Len())); faults[block] == nil {
			do(w, first, w.moments)
		}
		clear(w.moments) // the pool must not keep the caller's states alive
	})
	for _, fault := range faults {
		if fault != nil {
			return fault
		}
	}
	return ctx.Err()
}

// A workspace predicts for one block of states at a time.
type workspace struct {
	*Forecast
	sources []source // of the inputs
	lags    []int
	moments []moment
	passes  []*neural.Pass[float32] // for each member

	// These describe the last block, with a part for each state.
	values  []float32                // of the inputs
	cells   []matrix.Cell            // of those values
	odds    []matrix.Matrix[float32] // each member's exponentials
	bins    int                      // how many the next two cover
	hazards []float64                // by bin, the ensemble's hazard of each cause and then its chance of none
	risks   []float64                // by bin and cause, the risk up to the bin's end
	found   []finding

	point, squares []float32
	explainer      *explainer // made on first use
}

// A finding is what a prediction learns of a state besides its risks.
type finding struct {
	novelty float64
	row     int    // of the chain
	rule    string // the cause of the risky rule that the state matches, if any
}

func (f *Forecast) takeWorkspace() *workspace {
	if w, ok := f.workspaces.Get().(*workspace); ok {
		return w
	}
	return f.newWorkspace((*neural.Network[float32]).NewForwardPass)
}

func (f *Forecast) newWorkspace(newPass func(*neural.Network[float32]) *neural.Pass[float32]) *workspace {
	w := &workspace{Forecast: f, sources: sourcesIn(f.Inputs), lags: lagsFor(f.Description.History), odds: make([]matrix.Matrix[float32], len(f.Members))}
	for _, m := range f.Members {
		w.passes = append(w.passes, newPass(m))
	}
	return w
}

// gather sets the moments to the states from first up to end.
func (w *workspace) gather(states States, first, end int) error {
	extended := w.schema.Extend(states.Slice(first, end))
	w.moments = w.moments[:0]
	for i := first; i < end; i++ {
		m := moment{state: extended.Row(i - first)}
		if history := w.Description.History; history > 0 && states.Past != nil {
			past := states.Past(i)
			m.past = past.Slice(max(past.Len()-history, 0), past.Len())
		}
		if m.past.Len() > 0 {
			if err := episode.CheckStates(m.past, w.Settings.Features); err != nil {
				return fmt.Errorf("the past of state %d: %w", i, err)
			}
		}
		w.moments = append(w.moments, m)
	}
	return nil
}

// predict finds the risks of the first bins, and the findings.
func (w *workspace) predict(moments []moment, bins int) {
	causes := len(w.Description.Causes)
	w.bins, w.risks, w.found = bins, resized(w.risks, len(moments)*bins*causes), resized(w.found, len(moments))
	if w.table == nil {
		w.runNetworks(moments)
	}
	for i, m := range moments {
		found, risks := &w.found[i], w.risksOf(i)
		if w.table == nil {
			found.novelty = w.novelty(m.state)
			accumulate(risks, w.hazardsOf(i), causes)
		} else {
			found.row, found.novelty = w.nearestRow(m.state)
			for k, risk := range w.Chain.Risks[found.row*len(w.Description.Horizons)*causes:][:len(risks)] {
				risks[k] = float64(risk)
			}
		}
		if found.novelty > 1 {
			raise(risks, causes, unfamiliarRisk*(1-1/found.novelty))
		}
		found.rule, _ = w.schema.FailureOf(m.state)
	}
}

// runNetworks sets the values, cells, odds and hazards.
func (w *workspace) runNetworks(moments []moment) {
	inputs := len(w.Inputs)
	w.values, w.cells = resized(w.values, len(moments)*inputs), resized(w.cells, len(moments)*inputs)
	for i := range moments {
		values := w.values[i*inputs:][:inputs]
		readSources(values, w.sources, &moments[i], w.lags)
		matrix.Locate(w.cells[i*inputs:], values, w.axes)
	}
	w.runMembers()
}

// runMembers sets the odds and the hazards from the cells.
func (w *workspace) runMembers() {
	states, causes := len(w.cells)/len(w.Inputs), len(w.Description.Causes)
	w.hazards = resized(w.hazards, states*w.bins*(causes+1))
	clear(w.hazards)
	for k := range w.Members {
		w.odds[k] = neural.ForwardCells(w.passes[k], w.cells, states)
		matrix.Exp(w.odds[k].Values)
		for i := range states {
			addHazards(w.hazardsOf(i), w.odds[k].Row(i), 1/float64(len(w.Members)), w.bins, causes)
		}
	}
}

// addHazards adds a member's share to the hazards of the first bins.
func addHazards(hazards []float64, odds []float32, share float64, bins, causes int) {
	if causes == 1 {
		for b := range bins {
			none := share / (1 + float64(odds[b]))
			hazards[2*b] += none * float64(odds[b])
			hazards[2*b+1] += none
		}
		return
	}
	for b := range bins {
		own, sums, total := odds[b*causes:][:causes], hazards[b*(causes+1):], 1.0
		for _, e := range own {
			total += float64(e)
		}
		none := share / total
		for c, e := range own {
			sums[c] += none * float64(e)
		}
		sums[causes] += none
	}
}

// accumulate turns hazards into the risk of each cause up to the end of each bin.
func accumulate(risks, hazards []float64, causes int) {
	survival := 1.0
	for b := range len(risks) / causes {
		own := hazards[b*(causes+1):]
		for c := range causes {
			risks[b*causes+c] = survival * own[c]
			if b > 0 {
				risks[b*causes+c] += risks[(b-1)*causes+c]
			}
		}
		survival *= own[causes]
	}
}

// raise brings each bin's risk up to a floor. The causes share what is added equally.
func raise(risks []float64, causes int, floor float64) {
	for bin := range slices.Chunk(risks, causes) {
		lack := max(floor-sum(bin), 0)
		for c := range bin {
			bin[c] += lack / float64(causes)
		}
	}
}

func (w *workspace) hazardsOf(i int) []float64 {
	size := w.bins * (len(w.Description.Causes) + 1)
	return w.hazards[i*size:][:size]
}

func (w *workspace) risksOf(i int) []float64 {
	size := w.bins * len(w.Description.Causes)
	return w.risks[i*size:][:size]
}

// risk returns state i's risk of any failure up to the end of a bin.
func (w *workspace) risk(i, bin int) float64 {
	if w.found[i].rule != "" {
		return 1
	}
	causes := len(w.Description.Causes)
	return min(sum(w.risksOf(i)[bin*causes:][:causes]), 1)
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// resized returns a slice of the given length, with arbitrary values, that reuses the memory of s.
func resized[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

package engine

import (
	"context"
	"errors"

	"github.com/brink-rl/brink/internal/engine/geometry"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/nearest"
	"github.com/brink-rl/brink/pkg/spec"
)

// BuildOptions say how to build a model. None of them changes its graph.
type BuildOptions struct {
	// Strict makes a batch that fails the schema's check an error, rather than a rejected batch.
	// It is for files, so it also leaves out the checks for damage that they get when they are read.
	Strict bool
	// Progress, if set, is called with the number of transitions merged so far.
	// It starts again from 0 where the node budget raises epsilon.
	Progress func(transitions int64)

	whileExact bool // stops the build once the graph cannot be discrete
}

// Build returns a writer that has merged a log. It reads the
// source once for the sample if it needs one, once to merge it, and again each
// time that the node budget raises epsilon.
func Build(ctx context.Context, settings spec.Settings, source episode.Source, options BuildOptions) (*Writer, error) {
	schema, err := spec.Compile(settings)
	if err != nil {
		return nil, err
	}
	b := builder{ctx: ctx, schema: schema, source: source, BuildOptions: options}
	if err := b.fitGeometry(); err != nil {
		return nil, err
	}
	for {
		m, err := b.merge()
		if err != nil {
			return nil, err
		}
		if m.counts.fullAt == 0 || schema.Settings().Epsilon.Fixed {
			return m, nil
		}
		if err := b.raiseEpsilon(m.counts.fullAt); err != nil {
			return nil, err
		}
	}
}

// DeclareRange returns the settings with the range of the whole log, where
// their scale is min-max and they declare none.
func DeclareRange(ctx context.Context, settings spec.Settings, source episode.Source) (spec.Settings, error) {
	if settings.Scale != spec.MinMax || settings.Range != nil {
		return settings, nil
	}
	schema, err := spec.Compile(settings)
	if err != nil {
		return settings, err
	}
	var bounds stategraph.Range
	err = source(func(_ uint64, batch *episode.Batch) error {
		if err := schema.Check(batch); err != nil {
			return err
		}
		for i := range batch.Segments {
			bounds.Include(schema.Extend(batch.Segments[i].States).Values, len(schema.Features()))
		}
		return ctx.Err()
	})
	if bounds.Min != nil {
		settings.Range = (*spec.Range)(&bounds)
	}
	return settings, err
}

type builder struct {
	ctx    context.Context
	schema *spec.Schema
	source episode.Source
	BuildOptions

	geometry.Geometry
	radius float64 // of the scaled sample
}

var errEnough = errors.New("the rest of the log is not needed")

// read reads the source until each returns errEnough.
func (b *builder) read(each func(uint64, *episode.Batch) error) error {
	err := b.source(func(position uint64, batch *episode.Batch) error {
		if err := b.ctx.Err(); err != nil {
			return err
		}
		return each(position, batch)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// runs reads the runs that a model would admit, until each returns errEnough.
func (b *builder) runs(each func(*episode.Batch, ledger.Run) error) error {
	return ledger.Runs(func(admit func(uint64, *episode.Batch) error) error {
		return b.read(func(position uint64, batch *episode.Batch) error {
			if accepted := b.schema.Check(batch) == nil; !accepted {
				return nil
			}
			return admit(position, batch)
		})
	}, each)
}

// fitGeometry fits the scale and epsilon to the log's sample.
func (b *builder) fitGeometry() error {
	settings, sampler := b.schema.Settings(), geometry.NewSampler(len(b.schema.Features()))
	if !geometry.IsDeclared(settings) {
		err := b.runs(func(batch *episode.Batch, run ledger.Run) error {
			if batch.Mode.Learns() {
				sampler.Add(batch.Producer, run, b.schema.Extend(run.States).Values)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	b.Geometry, b.radius = geometry.Fit(settings, sampler)
	return b.ctx.Err()
}

// merge builds a model with the current geometry. It stops early where an automatic epsilon proves too small.
func (b *builder) merge() (*Writer, error) {
	m := newWriter(newState(b.schema, b.Geometry), !b.Strict)
	if !b.whileExact { // which reads the graph after each batch
		defer m.Gather()()
	}
	return m, b.read(func(position uint64, batch *episode.Batch) error {
		if err := m.Merge(position, batch); err != nil && b.Strict {
			return err
		}
		if b.Progress != nil {
			b.Progress(m.counts.transitions)
		}
		if m.counts.fullAt > 0 && !b.schema.Settings().Epsilon.Fixed || b.whileExact && !m.graph.Exact() {
			return errEnough
		}
		return nil
	})
}

// raiseEpsilon raises it until the cover of the log's first states fits half the budget.
func (b *builder) raiseEpsilon(states int64) error {
	const factor, least = 1.25, 1e-3
	for {
		b.Epsilon = max(b.Epsilon*factor, b.radius/100, least)
		if fits, err := b.coverFits(states, b.schema.Settings().MaxNodes/2); fits || err != nil {
			return err
		}
	}
}

func (b *builder) coverFits(states int64, nodes int) (bool, error) {
	index, fits := nearest.New(b.Width()), true
	var z []float32
	err := b.runs(func(batch *episode.Batch, run ledger.Run) error {
		if !batch.Mode.Learns() {
			return nil
		}
		fresh := run.FreshStates()
		count := int(min(int64(fresh.Len()), states))
		z = b.Append(z[:0], b.schema.Extend(fresh.Slice(0, count)).Values)
		fits = index.Cover(z, b.Epsilon, nodes, make([]stategraph.NodeID, count)) == count
		if states -= int64(count); states == 0 || !fits {
			return errEnough
		}
		return nil
	})
	return fits, err
}

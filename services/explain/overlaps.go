package explain

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/brink-rl/brink/internal/load/overlap"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// outlines keeps the outlines of each model's log files. They come from the
// stream and not from the graph, so they include every acknowledged batch.
type outlines struct {
	service *Service
	mu      sync.Mutex
	byModel map[string]*modelOutlines // by id
}

type modelOutlines struct {
	turn    chan struct{} // holds a value while a request uses the rest
	held    *overlap.Held
	version bus.LogVersion
	reached bus.Anchor
}

type comparisonInput struct {
	ModelPath
	Body api.Comparison
}

func (o *outlines) compare(ctx context.Context, in *comparisonInput) (api.Overlaps, error) {
	m, state, err := o.service.latest(ctx, in.Model)
	if err != nil {
		return api.Overlaps{}, err
	}
	kept := o.of(m.ID)
	select {
	case kept.turn <- struct{}{}:
		defer func() { <-kept.turn }()
	case <-ctx.Done():
		return api.Overlaps{}, ctx.Err()
	}
	if err := o.catchUp(ctx, kept, m, state); err != nil {
		return api.Overlaps{}, err
	}
	answer, err := kept.held.Compare(in.Body)
	if err != nil {
		return answer, api.Errorf(api.InvalidQuery, "%v", err)
	}
	return answer, nil
}

// of returns a model's outlines, and drops those of deleted models.
func (o *outlines) of(id string) *modelOutlines {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.byModel, func(id string, _ *modelOutlines) bool { return o.service.bus.ByID(id) == nil })
	if o.byModel[id] == nil {
		o.byModel[id] = &modelOutlines{turn: make(chan struct{}, 1)}
	}
	return o.byModel[id]
}

// catchUp reads what the stream has gained. A request that is cancelled leaves its progress to the next.
func (o *outlines) catchUp(ctx context.Context, kept *modelOutlines, m *bus.Model, state bus.State) error {
	err := o.service.bus.Log(m.ID).Verify(ctx, kept.reached)
	switch {
	case kept.held == nil, kept.version != m.LogVersion(), errors.Is(err, bus.ErrRewound):
		kept.held, kept.version, kept.reached = overlap.NewHeld(), m.LogVersion(), bus.Anchor{}
	case err != nil:
		return err
	}
	if state.Last.Position <= kept.reached.Position {
		return nil
	}
	err = o.service.accepted(ctx, m, max(kept.reached.Position+1, state.First), state.Last.Position)(func(position uint64, batch *episode.Batch) error {
		kept.held.Add(position, batch)
		kept.reached = bus.Anchor{Position: position - 1} // batches that are read again are repeats
		return nil
	})
	if err == nil {
		kept.reached = state.Last
	}
	return err
}

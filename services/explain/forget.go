package explain

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

func (s *Service) registerLog(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "POST /v1/models/{model}/forget", MaxBytes: api.MaxSettingsBytes,
		ID: "forget", Summary: "Build a new generation without what some producers, an agent or a log file have sent so far.",
	}, s.forget)
	httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/models/{model}/export",
		ID:      "export", Summary: "The episodes that the model has learned and its stream still holds, as a log.",
	}, s.export)
	httpapi.Register(a, httpapi.Route{
		Pattern: "POST /v1/models/{model}/overlaps", MaxBytes: api.MaxComparisonBytes,
		ID: "findOverlaps", Summary: "Which of the model's log files share steps with the logs that are outlined.",
	}, (&outlines{service: s, byModel: map[string]*modelOutlines{}}).compare)
}

type forgetInput struct {
	ModelPath
	Body api.Forget
}

func (s *Service) forget(ctx context.Context, in *forgetInput) (api.Status, error) {
	asked := in.Body
	if given := slices.DeleteFunc([]int{len(asked.Producers), len(asked.Agent), len(asked.Log)}, func(n int) bool { return n == 0 }); len(given) != 1 {
		return api.Status{}, api.Errorf(api.InvalidQuery, "say what to forget with exactly one of producers, agent and log")
	}
	err := s.change(ctx, func() error {
		m, state, err := s.latest(ctx, in.Model)
		if err != nil {
			return err
		}
		record, err := s.nextRecord(ctx, m.Record, api.Changes{}, asked.FromRemainder)
		if err != nil {
			return err
		}
		forgotten, err := find(s.accepted(ctx, m, record.From, state.Last.Position), asked, m.Name)
		if err != nil {
			return err
		}
		forgotten.Through = state.Last.Position
		record.Forgotten = append(slices.Clone(record.Forgotten), forgotten)
		if encoded, err := json.Marshal(record.Forgotten); err != nil || len(encoded) > maxForgottenBytes {
			return api.Errorf(api.TooLarge, "model %q cannot list any more that it has forgotten: export it, and load that into a new model", m.Name)
		}
		return s.bus.Update(ctx, record)
	})
	if err != nil {
		return api.Status{}, err
	}
	return s.freshStatus(ctx, in.Model)
}

// maxForgottenBytes leaves room for the settings in a model's record, which is one NATS message.
const maxForgottenBytes = 384 << 10

var errFound = errors.New("the rest of the stream is not needed")

// find returns what to leave out of a stream, or an error if the stream has none of it.
func find(stream episode.Source, asked api.Forget, model string) (bus.Forgotten, error) {
	found := bus.Forgotten{Producers: slices.Compact(slices.Sorted(slices.Values(asked.Producers))), Agent: asked.Agent}
	missing, named := map[string]bool{}, map[string]bool{}
	for _, producer := range found.Producers {
		missing[producer] = true
	}
	// A log file's agent is its name without the extension, unless it was given another.
	stem := strings.TrimSuffix(asked.Log, path.Ext(asked.Log))
	err := stream(func(_ uint64, batch *episode.Batch) error {
		delete(missing, batch.Producer)
		switch {
		case len(asked.Producers) > 0 && len(missing) == 0, asked.Agent != "" && batch.Agent == asked.Agent:
			return errFound
		case asked.Log != "" && strings.HasPrefix(batch.Producer, episode.LoadPrefix) && (batch.Agent == asked.Log || batch.Agent == stem):
			named[batch.Producer] = true
		}
		return nil
	})
	switch {
	case errors.Is(err, errFound):
		return found, nil
	case err != nil:
		return found, err
	case len(named) == 1:
		found.Producers = slices.Collect(maps.Keys(named))
		return found, nil
	case len(named) > 1:
		return found, api.Errorf(api.InvalidQuery, "model %q holds %d logs named %.100q: forget them all as an agent, or give `brink forget --log` the file itself", model, len(named), asked.Log)
	case asked.Log != "":
		return found, api.Errorf(api.NotFound, "model %q holds no log named %.100q: `brink status %s` lists its agents", model, asked.Log, model)
	case asked.Agent != "":
		return found, api.Errorf(api.NotFound, "model %q holds nothing of the agent %.100q: `brink status %s` lists its agents", model, asked.Agent, model)
	}
	return found, api.Errorf(api.NotFound, "model %q holds nothing of the producer %.100q: give its whole id, as status and alerts show it", model, slices.Min(slices.Collect(maps.Keys(missing))))
}

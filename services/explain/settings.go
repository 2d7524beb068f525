package explain

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// rebuildRequest describes a rebuild's body, which is read field by field.
type rebuildRequest struct {
	api.Settings
	Features      []string `json:"features,omitempty"`
	FromRemainder bool     `json:"from_remainder,omitempty"`
}

func (s *Service) registerSettings(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "PUT /v1/models/{model}", MaxBytes: api.MaxSettingsBytes, Invalid: api.InvalidSettings,
		ID: "createModel", Summary: "Create a model (201). It is no error if it exists with equal settings (200).",
	}, s.create)
	rebuild := httpapi.Register(a, httpapi.Route{
		Pattern: "POST /v1/models/{model}/rebuild", MaxBytes: api.MaxSettingsBytes, Invalid: api.InvalidSettings,
		ID: "rebuildModel", Summary: "Build a new generation with the given settings changed, while the old one answers. A null restores a default.",
	}, s.rebuild)
	httpapi.DescribePatch(a, rebuild)
}

type createInput struct {
	ModelPath
	Body api.Settings
}

func (s *Service) create(ctx context.Context, in *createInput) (api.Status, error) {
	name := in.Model
	settings, err := checked(in.Body)
	if err != nil {
		return api.Status{}, err
	}
	code := http.StatusOK
	err = s.change(ctx, func() error {
		m, err := s.bus.Find(ctx, name)
		if api.CodeOf(err) == api.UnknownModel {
			code = http.StatusCreated
			return s.bus.Create(ctx, name, settings)
		} else if err != nil {
			return err
		}
		code = http.StatusOK
		if differing := slices.Sorted(maps.Keys(api.Differences(m.Settings, settings))); len(differing) > 0 {
			return api.Errorf(api.SettingsConflict, "model %q exists with other settings: %s. Change them with `brink rebuild` or POST /v1/models/%s/rebuild, or choose another name",
				name, strings.Join(differing, ", "), name)
		}
		return nil
	})
	if err != nil {
		return api.Status{}, err
	}
	status, err := s.freshStatus(ctx, name)
	if err == nil && code == http.StatusCreated {
		return status, httpapi.Instead{Status: code, Body: status}
	}
	return status, err
}

// change makes a change to the latest registry, and again if another came first.
func (s *Service) change(ctx context.Context, attempt func() error) error {
	const attempts = 10
	if err := s.bus.Refresh(ctx); err != nil {
		return err
	}
	err := attempt()
	for i := 1; i < attempts && errors.Is(err, bus.ErrRaced); i++ {
		err = attempt()
	}
	return err
}

// checked returns valid settings with their defaults spelled out, so that a later release's defaults do not change a model.
func checked(settings api.Settings) (api.Settings, error) {
	if settings.KeepBytes != 0 && settings.KeepBytes < api.MinKeepBytes {
		return settings, api.Errorf(api.InvalidSettings, "keep_bytes must be 0, to keep everything, or at least %d, not %d", api.MinKeepBytes, settings.KeepBytes)
	}
	schema, err := spec.Compile(settings.Settings)
	if err != nil {
		return settings, api.Errorf(api.InvalidSettings, "%v", err)
	}
	settings.Settings = schema.Settings()
	return settings, nil
}

type rebuildInput struct {
	ModelPath
	Body    rebuildRequest
	RawBody []byte
}

func (s *Service) rebuild(ctx context.Context, in *rebuildInput) (api.Status, error) {
	var changes api.Changes
	if len(in.RawBody) > 0 {
		if err := json.Unmarshal(in.RawBody, &changes); err != nil {
			return api.Status{}, api.Errorf(api.InvalidSettings, "%v", err)
		}
	}
	err := s.change(ctx, func() error {
		m, err := s.bus.Find(ctx, in.Model)
		if err != nil {
			return err
		}
		record, err := s.nextRecord(ctx, m.Record, changes, in.Body.FromRemainder)
		if err != nil {
			return err
		}
		return s.bus.Update(ctx, record)
	})
	if err != nil {
		return api.Status{}, err
	}
	return s.freshStatus(ctx, in.Model)
}

// nextRecord returns the record that asks for a rebuild.
func (s *Service) nextRecord(ctx context.Context, record bus.Record, changes api.Changes, fromRemainder bool) (bus.Record, error) {
	was := record.Settings
	settings, err := changes.Apply(was)
	if err != nil {
		return record, api.Errorf(api.InvalidSettings, "%v", err)
	}
	if len(settings.Features) != len(was.Features) {
		return record, api.Errorf(api.InvalidSettings, "the log's states have %d features, not %d: features can be renamed or derived, not added or dropped",
			len(was.Features), len(settings.Features))
	}
	if record.Settings, err = checked(settings); err != nil {
		return record, err
	}
	if _, sizes := changes[api.KeepBytes]; sizes && len(changes) == 1 {
		return record, nil // the graph does not depend on it
	}

	stream, err := s.bus.Log(record.ID).State(ctx)
	if err != nil {
		return record, err
	}
	if stream.First > record.From && !fromRemainder {
		return record, api.Errorf(api.Trimmed, "model %q has been trimmed, so a rebuild would forget all that it learned before position %d. To accept that, add --from-remainder, or %q: true",
			record.Name, stream.First, api.FromRemainder)
	}
	record.Generation, record.From, record.Reason, record.Failure = record.Generation+1, stream.First, api.Requested, ""
	return record, nil
}

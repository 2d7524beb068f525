package explain

import (
	"context"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
)

func (s *Service) registerForecast(a *httpapi.API) {
	op := httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/models/{model}/forecast",
		ID:      "getForecast", Summary: "The forecast that the model answers with now, as an ONNX file.",
	}, s.forecast)
	op.Responses[strconv.Itoa(http.StatusNotModified)] = &huma.Response{Description: "The file is still the one that If-None-Match names."}
}

type forecastInput struct {
	ModelPath
	Held string `header:"If-None-Match" doc:"The ETag of a file that the caller already has."`
}

func (s *Service) forecast(ctx context.Context, in *forecastInput) (file httpapi.Tagged, err error) {
	err = s.glance(ctx, in.Model, func(v View) error {
		switch published := v.Published; {
		case published != nil && published.Predictor != nil:
			file = httpapi.Tagged{Data: published.File, Tag: onnx.Checksum(published.File), Held: in.Held}
			return nil
		case v.Summary.Nodes == 0:
			return api.Errorf(api.EmptyModel, "model %q has learned no transitions yet: send some, and wait for their position", in.Model)
		case published != nil:
			return api.Errorf(api.UnsuitedLog, "model %q has no forecast: %s", in.Model, published.Note)
		}
		return api.Errorf(api.Unavailable, "the first forecast of model %q is still being fitted", in.Model)
	})
	return file, err
}

package risk

import (
	"testing"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/monitor"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

type namedForecast struct{ engine.Predictor }

func (namedForecast) Info() api.Forecast { return api.Forecast{ID: "fitted"} }

func TestASuccessorKeepsItsThresholdsUntilItsFollowerReachesTheForecast(t *testing.T) {
	schema, err := spec.Compile(spec.Settings{Features: []string{"x"}})
	testbed.Check(t, err)
	w := &watcher{monitor: monitor.New(schema)}
	w.monitor.Use(namedForecast{}, nil)

	testbed.Check(t, w.followForecast(t.Context(), &replica.Version{Model: &engine.Explainer{}}))
	if !w.monitor.CalibratedFor(namedForecast{}) || w.using != nil {
		t.Error("a version from before the forecast took the thresholds")
	}
	testbed.Check(t, w.followForecast(t.Context(), &replica.Version{Model: &engine.Explainer{}, Published: &replica.Forecast{}}))
	if !w.monitor.CalibratedFor(nil) {
		t.Error("the thresholds outlived a fit that gave no forecast")
	}
}

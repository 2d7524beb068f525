package instrument

import (
	"context"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"
)

var modelExists atomic.Pointer[func(name string) bool]

// TrackModels has every counter drop the series of the models that no longer exist.
func TrackModels(exists func(name string) bool) { modelExists.Store(&exists) }

// A counter keeps its own sums and is observed, because OpenTelemetry's would export a series for ever.
type counter struct {
	embedded.Int64Counter
	mu   sync.Mutex
	sums map[attribute.Distinct]sum
}

type sum struct {
	labels attribute.Set
	value  int64
}

var counters sync.Map // by name

// Counter returns the process's counter of a name. Prometheus sees brink.a.b as brink_a_b_total.
func Counter(name, description string) metric.Int64Counter {
	stored, known := counters.LoadOrStore(name, &counter{sums: map[attribute.Distinct]sum{}})
	c := stored.(*counter)
	if !known {
		_, err := meter().Int64ObservableCounter(name, metric.WithDescription(description), metric.WithInt64Callback(c.observe))
		report(err)
	}
	return c
}

func (c *counter) Enabled(context.Context) bool { return true }

func (c *counter) Add(_ context.Context, increase int64, options ...metric.AddOption) {
	labels := metric.NewAddConfig(options).Attributes()
	c.mu.Lock()
	defer c.mu.Unlock()
	key := labels.Equivalent()
	c.sums[key] = sum{labels, c.sums[key].value + increase}
}

func (c *counter) observe(_ context.Context, observer metric.Int64Observer) error {
	exists := modelExists.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, sum := range c.sums {
		if model, ok := sum.labels.Value(ModelLabel); ok && exists != nil && !(*exists)(model.AsString()) {
			delete(c.sums, key)
			continue
		}
		observer.Observe(sum.value, metric.WithAttributeSet(sum.labels))
	}
	return nil
}

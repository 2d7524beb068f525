// Package instrument makes the services' metrics, so that they share their
// labels and buckets. An instrument is usable even where making it fails, which
// takes an invalid name, so those errors go to OpenTelemetry's handler.
package instrument

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// ModelLabel names a model. The series that carry it go when their model is deleted.
const ModelLabel = attribute.Key("model")

func meter() metric.Meter { return otel.Meter("brink") }

func report(err error) {
	if err != nil {
		otel.Handle(err)
	}
}

// Seconds returns a histogram of durations. Prometheus sees brink.a.b as brink_a_b_seconds.
// A histogram cannot drop a series, so it is exported without the model label.
func Seconds(name, description string) metric.Float64Histogram {
	histogram, err := meter().Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30))
	report(err)
	return histogram
}

// Gauge reports what observe sees at each collection, until ctx ends.
func Gauge(ctx context.Context, name, description string, observe func(see func(float64, metric.MeasurementOption))) {
	gauge, err := meter().Float64ObservableGauge(name, metric.WithDescription(description))
	report(err)
	registration, err := meter().RegisterCallback(func(_ context.Context, o metric.Observer) error {
		observe(func(value float64, labels metric.MeasurementOption) { o.ObserveFloat64(gauge, value, labels) })
		return nil
	}, gauge)
	if report(err); err == nil {
		context.AfterFunc(ctx, func() { report(registration.Unregister()) })
	}
}

// Model labels a measurement with a model's name, and any further labels.
func Model(name string, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(more, ModelLabel.String(name))...)
}

// Stage labels a measurement with a model's name and a stage's.
func Stage(model, stage string) metric.MeasurementOption {
	return Model(model, attribute.String("stage", stage))
}

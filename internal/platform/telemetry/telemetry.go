// Package telemetry sets up a service's logs, metrics and traces. Metrics are
// always offered to Prometheus. Both they and traces go out by OTLP when the
// standard OTEL_ variables name an endpoint.
package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/brink-rl/brink/internal/platform/config"
)

// Telemetry is what one process reports about itself.
type Telemetry struct {
	Logger  *slog.Logger
	Metrics http.Handler // serves /metrics

	redactor  *redactor
	shutdowns []func(context.Context) error
}

// Start sets OpenTelemetry's global providers for the named service, such as
// "graph", or "" for all four in one process.
func Start(ctx context.Context, c config.Config, service, version string) (*Telemetry, error) {
	t := &Telemetry{redactor: newRedactor(append(c.Secrets(), otlpSecrets()...))}
	t.Logger = newLogger(os.Stderr, c.Log, t.redactor)
	captureLibraryLogs(t.Logger)

	self, err := resource.New(ctx,
		resource.WithAttributes(
			attribute.String("service.name", strings.TrimSuffix("brink-"+service, "-")),
			attribute.String("service.version", version),
			attribute.String("service.instance.id", rand.Text())),
		resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	otel.SetTextMapPropagator(propagation.TraceContext{})
	if err := errors.Join(t.startMetrics(ctx, self), t.startTraces(ctx, self)); err != nil {
		return nil, t.Redact(err)
	}
	return t, nil
}

// Shutdown sends what has not been sent yet.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	var err error
	for _, shutdown := range slices.Backward(t.shutdowns) {
		err = errors.Join(err, shutdown(ctx))
	}
	return t.Redact(err)
}

func (t *Telemetry) startMetrics(ctx context.Context, self *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	pull, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []metric.Option{metric.WithResource(self), metric.WithReader(pull)}

	wanted, err := wantsOTLP("METRICS")
	if err != nil {
		return err
	}
	if wanted {
		push, err := otlpmetrichttp.New(ctx)
		if err != nil {
			return err
		}
		options = append(options, metric.WithReader(metric.NewPeriodicReader(push)))
	}
	provider := metric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

func (t *Telemetry) startTraces(ctx context.Context, self *resource.Resource) error {
	if wanted, err := wantsOTLP("TRACES"); err != nil || !wanted {
		return err
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return err
	}
	provider := trace.NewTracerProvider(trace.WithResource(self), trace.WithBatcher(exporter))
	otel.SetTracerProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

// wantsOTLP reads the variables that the SDK leaves to its caller, for the
// signal TRACES or METRICS. Nothing is sent anywhere unless they ask for it.
func wantsOTLP(signal string) (bool, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	exporters := os.Getenv("OTEL_" + signal + "_EXPORTER")
	wanted := strings.Contains(exporters, "otlp") || exporters == "" && setting("ENDPOINT") != ""
	if !wanted || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return false, nil
	}
	if protocol := setting("PROTOCOL"); protocol != "" && protocol != "http/protobuf" {
		return false, fmt.Errorf("the OTLP protocol %q is not supported for %s: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and use the collector's HTTP port, usually 4318",
			protocol, strings.ToLower(signal))
	}
	return true, nil
}

// Traceparent returns the W3C header for the span in ctx, or "" if there is
// none. It carries a trace through a message or a journal's record.
func Traceparent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier.Get("traceparent")
}

// WithTraceparent returns a context in which new spans continue that trace.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent})
}

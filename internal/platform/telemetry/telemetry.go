// Package telemetry sets up a service's logs, metrics and traces. Metrics are
// always offered to Prometheus. Both they and traces go out by OTLP, or to
// standard output, when the standard OTEL_ variables ask for it.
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
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/platform/instrument"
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
		t.Logger.Warn("leaving out some of the attributes that describe this process: check OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	otel.SetTextMapPropagator(autoprop.NewTextMapPropagator())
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
	withoutModels := metric.NewView(metric.Instrument{Kind: metric.InstrumentKindHistogram},
		metric.Stream{AttributeFilter: attribute.NewDenyKeysFilter(instrument.ModelLabel)})
	// The series grow only with the models, and the default limit would merge those of a large fleet.
	options := []metric.Option{metric.WithResource(self), metric.WithReader(pull), metric.WithView(withoutModels), metric.WithCardinalityLimit(0)}

	exporters, err := newExporters(t.Logger, "METRICS", map[string]func() (metric.Exporter, error){
		"otlp":    func() (metric.Exporter, error) { return otlpmetrichttp.New(ctx) },
		"console": func() (metric.Exporter, error) { return stdoutmetric.New() },
	})
	if err != nil {
		return err
	}
	for _, exporter := range exporters {
		options = append(options, metric.WithReader(metric.NewPeriodicReader(exporter)))
	}
	provider := metric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

func (t *Telemetry) startTraces(ctx context.Context, self *resource.Resource) error {
	exporters, err := newExporters(t.Logger, "TRACES", map[string]func() (trace.SpanExporter, error){
		"otlp":    func() (trace.SpanExporter, error) { return otlptracehttp.New(ctx) },
		"console": func() (trace.SpanExporter, error) { return stdouttrace.New() },
	})
	if len(exporters) == 0 {
		return err
	}
	options := []trace.TracerProviderOption{trace.WithResource(self)}
	for _, exporter := range exporters {
		options = append(options, trace.WithBatcher(exporter))
	}
	provider := trace.NewTracerProvider(options...)
	otel.SetTracerProvider(provider)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

// newExporters makes the exporters that are asked for, for the signal TRACES or METRICS.
func newExporters[E any](log *slog.Logger, signal string, makers map[string]func() (E, error)) (exporters []E, err error) {
	names, err := exporterNames(signal)
	for _, name := range names {
		if maker := makers[name]; maker != nil {
			exporter, err := maker()
			if err != nil {
				return nil, err
			}
			exporters = append(exporters, exporter)
		} else if name != "none" && name != "prometheus" { // /metrics is always served
			log.Warn("ignoring an exporter other than otlp and console", "variable", "OTEL_"+signal+"_EXPORTER", "exporter", name)
		}
	}
	return exporters, err
}

// exporterNames reads the variables that the SDK leaves to its caller. Nothing is sent anywhere unless they ask for it.
func exporterNames(signal string) ([]string, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	names := strings.Fields(strings.ReplaceAll(os.Getenv("OTEL_"+signal+"_EXPORTER"), ",", " "))
	if len(names) == 0 && setting("ENDPOINT") != "" {
		names = []string{"otlp"}
	}
	if protocol := setting("PROTOCOL"); slices.Contains(names, "otlp") && protocol != "" && protocol != "http/protobuf" {
		return nil, fmt.Errorf("the OTLP protocol %q is not supported for %s: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and use the collector's HTTP port, usually 4318",
			protocol, strings.ToLower(signal))
	}
	return names, nil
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

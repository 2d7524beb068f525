//go:build fleet

package fleettest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/slim/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

// A collector receives OTLP over HTTP.
type collector struct {
	mu      sync.Mutex
	spans   map[string]span // by trace id and span id
	metrics map[string]bool
}

type span struct{ service, parent string }

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var traces tracepb.TracesData
	var metrics metricspb.MetricsData
	message := map[string]proto.Message{"/v1/traces": &traces, "/v1/metrics": &metrics}[r.URL.Path]
	body, err := io.ReadAll(r.Body)
	if err != nil || message == nil || r.Header.Get("Api-Key") != "hush-collector" || proto.Unmarshal(body, message) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range traces.ResourceSpans {
		attributes := resource.Resource.Attributes
		name := attributes[slices.IndexFunc(attributes, func(a *commonpb.KeyValue) bool { return a.Key == "service.name" })]
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				c.spans[string(s.TraceId)+string(s.SpanId)] = span{name.Value.GetStringValue(), string(s.TraceId) + string(s.ParentSpanId)}
			}
		}
	}
	for _, resource := range metrics.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, metric := range scope.Metrics {
				c.metrics[metric.Name] = true
			}
		}
	}
}

// lineages returns, for each span, the services from its root down to it.
func (c *collector) lineages() (all []string) {
	for _, s := range c.spans {
		var services []string
		for known := true; known; s, known = c.spans[s.parent] {
			services = append(services, s.service)
		}
		slices.Reverse(services)
		all = append(all, strings.Join(slices.Compact(services), " "))
	}
	return all
}

func TestTelemetry(t *testing.T) {
	t.Parallel()
	c := &collector{spans: map[string]span{}, metrics: map[string]bool{}}
	receiver := httptest.NewServer(c)
	t.Cleanup(receiver.Close)
	f := Start(t, Options{Replicas: 1, Env: []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL, "OTEL_EXPORTER_OTLP_HEADERS=api-key=hush-collector",
		"OTEL_BSP_SCHEDULE_DELAY=100", "OTEL_METRIC_EXPORT_INTERVAL=500",
	}})
	w := f.newWorkload(1, "declared")
	w.awaitFlow()
	w.verify()

	testbed.Eventually(t, "one trace through three services, and their metrics", func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if lineages := c.lineages(); !slices.Contains(lineages, "brink-ingest brink-graph brink-risk") {
			return fmt.Errorf("the spans are %q", lineages)
		}
		for _, name := range []string{"brink.ingest.transitions", "brink.lag.batches", "brink.nodes", "brink.explain.duration", "brink.alerts"} {
			if !c.metrics[name] {
				return fmt.Errorf("%s is not among %v", name, c.metrics)
			}
		}
		return nil
	})
	if got, want := f.Metric(f.Services["ingest"][0], "brink_ingest_transitions_total"), w.receipts["declared"].transitions; got != float64(want) {
		t.Errorf("Prometheus sees %v transitions of %d", got, want)
	}
	f.checkLogsAreJSON()
}

func (f *Fleet) checkLogsAreJSON() {
	for _, p := range f.Replicas() {
		for line := range strings.Lines(p.Log()) {
			if !json.Valid([]byte(line)) {
				f.t.Fatalf("%s logged a line that is not JSON: %s", p.Name, line)
			}
		}
	}
}

package telemetry

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func TestNoSecretReachesALogOrAnError(t *testing.T) {
	const secret = `hush"hush-hush`
	redactor := newRedactor([]string{"", secret})
	cause := errors.New("dial nats://me:hush@host:4222 with " + secret)
	for _, format := range []string{"text", "json"} {
		file, err := os.Create(filepath.Join(t.TempDir(), "log"))
		testbed.Check(t, err)
		defer file.Close()
		newLogger(file, config.Log{Format: format}, redactor).With("given", secret).WithGroup("g").
			Error("saw "+secret, "error", cause, "list", []string{secret}, "nodes", 7)
		log, err := os.ReadFile(file.Name())
		testbed.Check(t, err)
		if strings.Contains(string(log), "hush") || !strings.Contains(string(log), "nats://[hidden]@host:4222") {
			t.Errorf("logged %s", log)
		}
	}
	if err := (&Telemetry{redactor: redactor}).Redact(cause); strings.Contains(err.Error(), "hush") || !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func TestOTLPIsOffUntilAskedFor(t *testing.T) {
	for _, c := range []struct{ variables, want string }{
		{"", "[] <nil>"},
		{"EXPORTER_OTLP_ENDPOINT=x", "[otlp] <nil>"},
		{"EXPORTER_OTLP_TRACES_ENDPOINT=x", "[otlp] <nil>"},
		{"EXPORTER_OTLP_METRICS_ENDPOINT=x", "[] <nil>"},
		{"TRACES_EXPORTER=otlp", "[otlp] <nil>"},
		{"EXPORTER_OTLP_ENDPOINT=x TRACES_EXPORTER=none", "[none] <nil>"},
		{"TRACES_EXPORTER=otlp,console", "[otlp console] <nil>"},
		{"EXPORTER_OTLP_ENDPOINT=x SDK_DISABLED=true", "[] <nil>"},
		{"EXPORTER_OTLP_ENDPOINT=x EXPORTER_OTLP_PROTOCOL=grpc", "http/protobuf"},
	} {
		for _, variable := range os.Environ() {
			if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
				t.Setenv(name, "")
			}
		}
		for _, variable := range strings.Fields(c.variables) {
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv("OTEL_"+name, value)
		}
		if got := fmt.Sprint(exporterNames("TRACES")); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %s", c.variables, got)
		}
	}
}

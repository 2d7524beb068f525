package telemetry

import (
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/platform/config"
)

// A redactor is the last defence against a library that quotes a secret.
type redactor struct{ known *strings.Replacer }

// shortestSecret keeps a password such as "redis" from being hidden wherever
// that word occurs, which would garble the log and give the password away.
const shortestSecret = 8

var urlCredentials = regexp.MustCompile(`://[^/\s"]*@`)

func newRedactor(secrets []string) *redactor {
	// Longest first, in case one secret begins with another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			pairs = append(pairs, secret, config.Hidden)
		}
	}
	return &redactor{strings.NewReplacer(pairs...)}
}

func (r *redactor) text(s string) string {
	return urlCredentials.ReplaceAllLiteralString(r.known.Replace(s), "://"+config.Hidden+"@")
}

func (r *redactor) attribute(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		plain := fmt.Sprint(a.Value.Any())
		if redacted := r.text(plain); redacted != plain {
			a.Value = slog.StringValue(redacted)
		}
	}
	return a
}

// otlpSecrets returns the values of the headers sent to a collector.
func otlpSecrets() (secrets []string) {
	for _, signal := range []string{"", "TRACES_", "METRICS_"} {
		for header := range strings.SplitSeq(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"HEADERS"), ",") {
			_, value, _ := strings.Cut(header, "=")
			decoded, _ := url.PathUnescape(value)
			secrets = append(secrets, value, decoded)
		}
	}
	return secrets
}

// Redact returns an error that is like err but safe to print.
func (t *Telemetry) Redact(err error) error {
	if err == nil {
		return nil
	}
	return redacted{err, t.redactor.text(err.Error())}
}

type redacted struct {
	cause   error
	message string
}

func (r redacted) Error() string { return r.message }
func (r redacted) Unwrap() error { return r.cause }

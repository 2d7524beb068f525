package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/term"

	"github.com/brink-rl/brink/internal/platform/config"
)

func newLogger(out *os.File, c config.Log, r *redactor) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.Level, ReplaceAttr: r.attribute}
	if c.Format == "text" || c.Format == "" && term.IsTerminal(int(out.Fd())) {
		return slog.New(withTraces{slog.NewTextHandler(out, options)})
	}
	return slog.New(withTraces{slog.NewJSONHandler(out, options)})
}

// captureLibraryLogs sends through the logger, and so through its redaction,
// what libraries would write to standard error themselves.
func captureLibraryLogs(log *slog.Logger) {
	slog.SetDefault(log)
	redis.SetLogger(redisLogger{log})
	// The SDK's own diagnostics quote malformed headers, which may be keys.
	otel.SetLogger(logr.New(messagesOnly{logr.FromSlogHandler(log.Handler()).GetSink()}))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry failed", "error", err) }))
}

// messagesOnly keeps the text of errors and drops everything else.
type messagesOnly struct{ logr.LogSink }

func (messagesOnly) Enabled(int) bool { return false }

func (m messagesOnly) Error(_ error, message string, _ ...any) {
	m.LogSink.Error(nil, "check the OTEL_ variables: "+message)
}

// redisLogger logs at debug level, since go-redis reports every failed dial
// and the caller reports the outage.
type redisLogger struct{ log *slog.Logger }

func (l redisLogger) Printf(ctx context.Context, format string, arguments ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, arguments...))
}

// withTraces adds the trace's id to a line that is logged within a span.
type withTraces struct{ slog.Handler }

func (h withTraces) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record = record.Clone()
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h withTraces) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withTraces{h.Handler.WithAttrs(attrs)}
}

func (h withTraces) WithGroup(name string) slog.Handler { return withTraces{h.Handler.WithGroup(name)} }

package bus

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embedded is a NATS server inside this process. It opens no port.
type Embedded struct {
	Conn   *nats.Conn
	server *server.Server
}

// Embed starts a server that keeps its streams in a folder, which the caller
// must have locked: two servers on one folder would both acknowledge writes.
func Embed(folder string, log *slog.Logger) (*Embedded, error) {
	s, err := server.NewServer(&server.Options{
		ServerName: "brink", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: folder, DisableJetStreamBanner: true,
		SyncAlways: true,
		// The server would fix its limit from the space that is free now.
		// Options.Room watches the disk as it changes instead.
		JetStreamMaxStore: math.MaxInt64 / 4,
		// A busy machine must not cost the only connection.
		WriteDeadline: time.Hour, MaxPingsOut: math.MaxInt32,
	})
	if err != nil {
		return nil, err
	}
	logger := &serverLogger{log: log.With("part", "nats"), fatal: make(chan error, 1)}
	s.SetLogger(logger, false, false)
	s.Start()
	e := &Embedded{server: s}
	select {
	case err = <-logger.fatal:
	default:
		if !s.ReadyForConnections(time.Minute) {
			err = errors.New("it is not ready after a minute")
		}
	}
	if err == nil {
		e.Conn, err = nats.Connect("", nats.InProcessServer(s), nats.Timeout(time.Minute), nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond))
	}
	if err != nil {
		s.Shutdown()
		return nil, fmt.Errorf("start the embedded NATS server in %s: %w", folder, err)
	}
	return e, nil
}

// Close stops the server.
func (e *Embedded) Close() {
	e.Conn.Close()
	e.server.Shutdown()
	e.server.WaitForShutdown()
}

type serverLogger struct {
	log   *slog.Logger
	fatal chan error
}

func (l *serverLogger) Tracef(string, ...any)           {}
func (l *serverLogger) Debugf(string, ...any)           {}
func (l *serverLogger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *serverLogger) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *serverLogger) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }

func (l *serverLogger) Fatalf(format string, v ...any) {
	l.Errorf(format, v...)
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}

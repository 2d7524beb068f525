package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/platform/telemetry"
)

// flushTimeout is how long the last metrics and spans have to leave.
const flushTimeout = 5 * time.Second

// spareThreads keep one model's rebuilds, fits, studies and queries from delaying another's small steps.
const spareThreads = 22

// Version is the release. The Python package has the same.
const Version = "0.3.0"

// Serve is the life of a process: it starts its telemetry, and runs a server
// until ctx ends. Beside it runs the given function, with the server's URL; an
// error from that ends the server too. No error that Serve returns holds a secret.
func Serve(ctx context.Context, c config.Config, service string, beside func(ctx context.Context, url string) error) error {
	parallel.AddThreads(spareThreads)
	t, err := telemetry.Start(ctx, c, service, Version)
	if err != nil {
		return err
	}
	defer func() {
		flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := t.Shutdown(flushing); err != nil {
			t.Logger.Warn("the last telemetry was not sent", "error", err)
		}
	}()

	s, err := Open(ctx, Options{Config: c, Service: service, Version: Version, Logger: t.Logger, Metrics: t.Metrics})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return t.Redact(err)
	}
	t.Logger.Info("serving", "service", cmp.Or(service, "all"), "url", s.URL(), "data", s.folder, "version", Version)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	outcome := make(chan error, 1)
	go func() {
		err := beside(ctx, s.URL())
		if ctx.Err() != nil {
			err = nil
		} else if err != nil {
			stop()
		}
		outcome <- err
	}()
	err = s.Run(ctx)
	stop()
	t.Logger.Info("stopped")
	return t.Redact(errors.Join(<-outcome, err))
}

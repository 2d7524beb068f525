package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/platform/server"
)

func init() { commands = append(commands, newServeCommand) }

func newServeCommand() *cobra.Command {
	var data, listen string
	var attached bool
	cmd := &cobra.Command{
		Use:     "serve [" + strings.Join(server.Services, "|") + "]",
		GroupID: groupServer,
		Short:   "Run all four services, or one of them",
		Long: `Run ingest, graph, risk and explain in one process, with everything kept under --data.

With BRINK_NATS_URL and BRINK_REDIS_URL set, those servers keep it instead, and each
service can run on its own, in any number of replicas.

An address that other machines can reach needs tokens: set BRINK_ADMIN_TOKENS.
An interrupt lets the requests under way finish. Nothing acknowledged is lost however it stops.`,
		Example: `  brink serve
  brink serve --data /var/lib/brink --listen 127.0.0.1:9000
  BRINK_NATS_URL=nats://nats:4222 BRINK_REDIS_URL=redis://redis:6379 brink serve graph`,
		ValidArgs: server.Services,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || cobra.OnlyValidArgs(cmd, args) != nil {
				return fmt.Errorf("%q is not a service: name one of %s, or none for all four", strings.Join(args, " "), strings.Join(server.Services, ", "))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := config.Load()
			if err != nil {
				return err
			}
			c.Data, c.Listen = cmp.Or(data, c.Data), cmp.Or(listen, c.Listen)
			if attached {
				return serveAttached(cmd, c, strings.Join(args, ""))
			}
			return server.Serve(cmd.Context(), c, strings.Join(args, ""), func(context.Context, string) error { return nil })
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the `folder` that holds every model (default: BRINK_DATA, or ./"+server.DefaultData+")")
	cmd.Flags().StringVar(&listen, "listen", "", "the `address` to listen on (default: BRINK_LISTEN, or 127.0.0.1:8420)")
	cmd.Flags().BoolVar(&attached, "attached", false, "serve another program: print the URL, stop when standard input closes, and keep nothing without --data")
	cobra.CheckErr(cmd.MarkFlagDirname("data"))
	return cmd
}

func serveAttached(cmd *cobra.Command, c config.Config, service string) (err error) {
	if c.Data == "" {
		if c.Data, err = os.MkdirTemp("", "brink-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(c.Data)) }()
	}
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, cmd.InOrStdin())
		stop()
	}()
	return server.Serve(ctx, c, service, func(_ context.Context, url string) error {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), url)
		return err
	})
}

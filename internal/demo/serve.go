package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"

	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/platform/server"
	"github.com/brink-rl/brink/pkg/client"
)

// Serve runs the demo on a server of its own, in a temporary folder, until ctx
// ends. With no address it takes the usual one, or any free port if that is taken.
//
// Of the given settings it uses only the tokens, and those only with an address,
// so that a shell which is set up for a real deployment never writes to that.
func Serve(ctx context.Context, given config.Config, address string, out io.Writer) error {
	folder, err := os.MkdirTemp("", "brink-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)

	c := config.Config{
		Listen: cmp.Or(address, "127.0.0.1:8420"), Data: folder, MaxBacklog: given.MaxBacklog,
		Log: config.Log{Level: slog.LevelWarn, Format: "text"},
	}
	token := ""
	if address != "" && given.Tokens != (config.Tokens{}) {
		token, c.Tokens = rand.Text(), given.Tokens
		c.AdminTokens += config.Secret("," + token)
	}
	run := func(ctx context.Context, url string) error {
		return play(ctx, client.Options{URL: url, Token: token}, out)
	}
	err = server.Serve(ctx, c, "", run)
	if refusal, ok := errors.AsType[*net.OpError](err); ok && refusal.Op == "listen" && address == "" {
		c.Listen = "127.0.0.1:0"
		return server.Serve(ctx, c, "", run)
	}
	return err
}

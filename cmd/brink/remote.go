package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/client"
)

// serverHelp ends the help of every command that talks to a server.
const serverHelp = "\n\nThe server is at BRINK_URL (default: http://127.0.0.1:8420). BRINK_TOKEN holds a token, if it needs one."

// connect returns a client of the server that the environment names. It soon
// gives up on a server that has never answered, and waits out a later outage.
func connect() (*client.Client, error) {
	const firstPatience, noticeEvery = 2 * time.Second, 10 * time.Second
	var mu sync.Mutex
	quietUntil := time.Now().Add(firstPatience)

	options := client.FromEnvironment()
	options.FirstPatience = firstPatience
	options.OnRetry = func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Now().After(quietUntil) {
			quietUntil = time.Now().Add(noticeEvery)
			fmt.Fprintln(os.Stderr, "trying again:", console.Text(err.Error()))
		}
	}
	return client.New(options)
}

// withModel adapts a command whose first argument names a model on the server.
func withModel(run func(cmd *cobra.Command, m *client.Model, rest []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := connect()
		if err != nil {
			return err
		}
		return run(cmd, c.Model(args[0]), args[1:])
	}
}

func needsModel(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one model; `brink status` lists them. See: %s --help", cmd.CommandPath())
	}
	return nil
}

// completeModel completes the first argument with the server's models.
func completeModel(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	options := client.FromEnvironment()
	options.Patience = -1
	c, err := client.New(options)
	if len(args) > 0 || err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	models, _ := c.Models(ctx) // with no server there is nothing to offer
	var names []cobra.Completion
	for _, m := range models {
		if strings.HasPrefix(m.Name, prefix) {
			names = append(names, m.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/client"
)

func init() { commands = append(commands, newDeleteCommand) }

func newDeleteCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:               "delete MODEL",
		GroupID:           groupServer,
		Short:             "Remove a model with all its data",
		Long:              "Remove a model with its transitions, graph and alerts, for good. On a terminal it asks first." + serverHelp,
		Example:           "  brink delete lander --yes",
		Args:              needsModel,
		ValidArgsFunction: completeModel,
		RunE: withModel(func(cmd *cobra.Command, m *client.Model, _ []string) error {
			status, err := m.Status(cmd.Context())
			if err != nil {
				return err
			}
			what := fmt.Sprintf("%s and its %s", status.Name, present.Count(status.Transitions, "transition", "transitions"))
			if !yes && term.IsTerminal(int(os.Stdin.Fd())) && !confirm(cmd, "Delete "+what+" for good?") {
				return errors.New("nothing was deleted")
			}
			if err := m.Delete(cmd.Context()); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Deleted %s.\n", what)
			return err
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// confirm asks a question. An interrupt is a no.
func confirm(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question, " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/filter"
)

func init() { commands = append(commands, newFilterCommand) }

func newFilterCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "filter LIMITS",
		GroupID: groupPolicy,
		Short:   "Bring continuous actions within convex limits",
		Long: `Read an action a line, as a JSON array, and answer each at once with a feasible one:
the action itself, or a point on the way from it to a safe anchor.

LIMITS is a JSON file with the anchor and any of these limits:

  {"anchor": [0, 0], "low": [-1, -1], "high": [1, null],
   "linear": [{"weights": [1, 1], "at_most": 1.2}],
   "balls": [{"center": [0, 0], "radius": 1.3}]}`,
		Example: `  echo '[1, 1]' | brink filter limits.json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one file of limits. See: %s --help", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return filterLines(cmd, args[0], asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "answer with an object that also says what share of the action was kept")
	return cmd
}

func readFilter(path string) (*filter.Filter, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var limits filter.Limits
	var f *filter.Filter
	if err = episode.DecodeJSON(bytes.TrimPrefix(data, []byte("\uFEFF")), &limits); err == nil {
		f, err = filter.New(limits)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func filterLines(cmd *cobra.Command, path string, asJSON bool) error {
	f, err := readFilter(path)
	if err != nil {
		return err
	}
	// Standard input cannot be read with a deadline, so an interrupt must not wait for it.
	ended := make(chan error, 1)
	go func() {
		lines, answers := bufio.NewScanner(cmd.InOrStdin()), json.NewEncoder(cmd.OutOrStdout())
		lines.Buffer(nil, api.MaxFilterBytes)
		number := 1
		for ; lines.Scan(); number++ {
			if err := filterLine(f, lines.Bytes(), answers, asJSON); err != nil {
				ended <- fmt.Errorf("line %d: %w", number, err)
				return
			}
		}
		err := lines.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("line %d is longer than %d bytes: give one action a line", number, api.MaxFilterBytes)
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	}
}

func filterLine(f *filter.Filter, line []byte, answers *json.Encoder, asJSON bool) error {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	var action filter.Vector
	if err := json.Unmarshal(line, &action); err != nil {
		return fmt.Errorf("%.40q is not an array of numbers, such as [0.5, -1]", line)
	}
	result, err := f.Apply(action)
	switch {
	case err != nil:
		return err
	case asJSON:
		return answers.Encode(result)
	}
	return answers.Encode(result.Action)
}

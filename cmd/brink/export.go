package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/export"
	"github.com/brink-rl/brink/pkg/client"
)

func init() { commands = append(commands, newExportCommand) }

func newExportCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:     "export MODEL --out LOG",
		GroupID: groupServer,
		Short:   "Write a model's episodes as a log",
		Long: `Write the episodes that a model has learned as an .npz or .csv log, with their names, agents,
actions, rewards, ends and causes. Episodes that were only monitored are left out.` + serverHelp,
		Example: `  brink export lander --out lander.npz
  brink export lander --out - | head`,
		Args:              needsModel,
		ValidArgsFunction: completeModel,
		RunE:              withModel(func(cmd *cobra.Command, m *client.Model, _ []string) error { return exportModel(cmd, m, out) }),
	}
	cmd.Flags().StringVar(&out, "out", "", "the `file` to write, ending in .npz or .csv; - for CSV on standard output")
	return cmd
}

func exportModel(cmd *cobra.Command, m *client.Model, out string) error {
	ctx, format := cmd.Context(), strings.ToLower(filepath.Ext(out))
	if out != "-" && format != ".npz" && format != ".csv" {
		return errors.New("name a file that ends in .npz or .csv, as in: --out log.npz")
	}
	status, err := m.Status(ctx)
	if err != nil {
		return err
	}
	if status.Trimmed {
		cmd.PrintErrln("warning: the model has been trimmed, so the log holds only its latest episodes")
	}
	if out == "-" {
		return m.ExportCSV(ctx, cmd.OutOrStdout())
	}
	err = writeWhole(out, func(w io.Writer) error {
		if format == ".csv" {
			return m.ExportCSV(ctx, w)
		}
		return exportNPZ(ctx, m, status.Settings.Features, w, filepath.Dir(out))
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s.\n", out)
	return err
}

func exportNPZ(ctx context.Context, m *client.Model, features []string, to io.Writer, folder string) error {
	scratch, err := os.CreateTemp(folder, ".brink-export-*")
	if err != nil {
		return err
	}
	err = export.WriteNPZ(to, features, m.Export(ctx), scratch)
	return errors.Join(err, scratch.Close(), os.Remove(scratch.Name()))
}

// writeWhole gives a file its name only once all of it is written.
func writeWhole(path string, write func(io.Writer) error) error {
	draft, err := os.Create(fmt.Sprintf("%s.%d.partial", path, os.Getpid()))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(draft)
	err = write(buffered)
	if err = errors.Join(err, buffered.Flush(), draft.Sync(), draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return os.Rename(draft.Name(), path)
}

package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/logfile"
)

func init() { commands = append(commands, newInspectCommand) }

// An inspection is the JSON that inspect prints.
type inspection struct {
	Features []string `json:"features"`
	Columns  []string `json:"columns"`
	logfile.Counts
	Warnings   []string        `json:"warnings"`
	Unlabelled *logfile.Advice `json:"unlabelled,omitempty"`
	Files      []*logfile.File `json:"files"`
}

func newInspectCommand() *cobra.Command {
	var logs logFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "inspect LOG...",
		GroupID: groupLogs,
		Short:   "Show how a log is understood, and any signs of damage",
		Long: `Inspect reads logs as every other command does, and shows what became of each
column, how the episodes ended, and any signs that the log was recorded wrongly.
Where nothing says which episodes were fatal, it suggests a rule.

A log is CSV, TSV, JSON Lines, Parquet or .npz, gzipped or not, a folder of such
files, or - for standard input. docs/formats.md lists the layouts.`,
		Example: `  brink inspect run.csv
  brink inspect rollouts/ --fatal 'terminated && length < 500'
  brink inspect stays.csv --episode-column patient --step-column hour --json`,
		Args: needsLogs,
		RunE: func(cmd *cobra.Command, paths []string) error {
			logs.options.Unlabelled = true
			log, err := logs.read(cmd.Context(), paths, nil)
			if err != nil {
				return err
			}
			defer log.Close()
			found := inspection{log.Features(), log.Columns(), log.Counts(), append([]string{}, log.Warnings()...), log.Advice(), log.Files()}
			if asJSON {
				return console.JSON(cmd.OutOrStdout(), found)
			}
			return found.print(cmd.OutOrStdout())
		},
	}
	logs.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (in inspection) print(out io.Writer) error {
	// A folder may hold a file for each episode. --json lists them all.
	const mostFiles = 3
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, file := range in.Files[:min(len(in.Files), mostFiles)] {
		printFile(w, file, in.Unlabelled == nil)
	}
	if len(in.Files) > 1 {
		fmt.Fprintf(w, "All %d files\n", len(in.Files))
		printCounts(w, in.Counts, in.Unlabelled == nil)
		fmt.Fprintln(w)
	}
	for _, warning := range in.Warnings {
		fmt.Fprintln(w, "warning:", console.Text(warning))
	}
	if len(in.Warnings) == 0 {
		fmt.Fprintln(w, "No signs of damage.")
	}
	if in.Unlabelled != nil {
		fmt.Fprintf(w, "\n%v\n", in.Unlabelled)
	}
	return w.Flush()
}

func printFile(w io.Writer, file *logfile.File, labelled bool) {
	fmt.Fprintf(w, "%s: %s, its rows are %s\n", console.Text(file.Path), file.Format, file.Rows)
	if len(file.Parts) > 0 {
		fmt.Fprintf(w, "  parts\t%d files up to %s, read as one since episodes run across them\n", len(file.Parts), console.Text(file.Parts[len(file.Parts)-1]))
	}
	fmt.Fprintf(w, "  features\t%d: %s\n", len(file.Features), joinNames(file.Features))
	printCounts(w, file.Counts, labelled)
	fmt.Fprintf(w, "  lengths\t%d to %d steps\n", file.ShortestEpisode, file.LongestEpisode)
	if file.RepeatedFinalStates > 0 {
		fmt.Fprintf(w, "  final states\tnot logged in %d episodes, which repeat their last state (see --last-row)\n", file.RepeatedFinalStates)
	}
	if len(file.Arrival) > 0 {
		fmt.Fprintf(w, "  arrival\t%s: of the step that led to a row's state\n", joinNames(file.Arrival))
	}
	var roles []string
	columns := map[string][]string{}
	for _, r := range file.Roles {
		if columns[r.Role] == nil {
			roles = append(roles, r.Role)
		}
		columns[r.Role] = append(columns[r.Role], r.Column)
	}
	label := "columns"
	for _, role := range roles {
		fmt.Fprintf(w, "  %s\t%s -> %s\n", label, joinNames(columns[role]), console.Text(role))
		label = ""
	}
	fmt.Fprintln(w)
}

func printCounts(w io.Writer, c logfile.Counts, labelled bool) {
	fmt.Fprintf(w, "  transitions\t%s\n  episodes\t%s", humanize.Comma(c.Transitions), humanize.Comma(int64(c.Episodes)))
	if labelled {
		fmt.Fprintf(w, ": %d fatal, %d safe, %d truncated", c.FatalEpisodes, c.SafeEpisodes, c.TruncatedEpisodes)
	}
	fmt.Fprintln(w)
}

func joinNames(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		if shown[i] = console.Text(name); name == "" {
			shown[i] = "(no name)"
		}
	}
	return strings.Join(shown, ", ")
}

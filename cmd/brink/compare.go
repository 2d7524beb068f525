package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/compare"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

func init() { commands = append(commands, newCompareCommand) }

// A failedGate ends the process with gateStatus, which tells a verdict from a fault.
type failedGate struct{ error }

const gateStatus = 3

// gates lists, for each value of --fail-if, the verdicts that fail.
var gates = map[string][]api.Safety{"": nil, "worse": {api.Worse}, "not-safer": {api.Worse, api.Undecided}}

type compareFlags struct {
	subjectFlags
	failIf, format string
}

func newCompareCommand() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:     "compare BASELINE CANDIDATE",
		GroupID: groupLogs,
		Short:   "Say whether a candidate is safer than a baseline",
		Long: `Compare two agents by what happened to their episodes: how often and how soon
they fail, by which causes, and their return. The verdict is safer, worse or
undecided. It stays valid however often you ask while episodes come in.

Name two logs, or with --model two agents of a model on the server at BRINK_URL.`,
		Example: `  brink compare deployed.npz candidate.npz
  brink compare old.csv new.csv --fatal 'reward <= -100' --fail-if worse --format markdown
  brink compare --model lander v1 v2`,
		RunE: f.run,
	}
	f.registerWithoutAgent(cmd, "risky", "derive")
	cmd.Flags().StringVar(&f.failIf, "fail-if", "", "exit with 3 if the candidate is `worse|not-safer`")
	cmd.Flags().StringVar(&f.format, "format", "text", "print `text|markdown|json`")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	completeWith(cmd, "fail-if", "worse", "not-safer")
	completeWith(cmd, "format", "text", "markdown", "json")
	cmd.Args = func(cmd *cobra.Command, names []string) error {
		switch _, known := gates[f.failIf]; {
		case len(names) != 2:
			return fmt.Errorf("name a baseline and a candidate: two logs, or with --model two agents. See: %s --help", cmd.CommandPath())
		case !known:
			return fmt.Errorf("--fail-if must be worse or not-safer, not %.40q", f.failIf)
		case !slices.Contains([]string{"text", "markdown", "json"}, f.format):
			return fmt.Errorf("--format must be text, markdown or json, not %.40q", f.format)
		}
		return f.checkLive()
	}
	return cmd
}

func (f *compareFlags) run(cmd *cobra.Command, names []string) error {
	find := f.fromFiles
	if f.live != "" {
		find = f.fromServer
	}
	result, err := find(cmd.Context(), names[0], names[1])
	if err != nil {
		return err
	}
	describe := (*present.Page).Comparison
	if f.format == "markdown" {
		describe = (*present.Page).ComparisonMarkdown
	}
	err = printResult(cmd, f.asJSON || f.format == "json", result, func(p *present.Page) { describe(p, &result) })
	if err == nil && slices.Contains(gates[f.failIf], result.Verdict) {
		return failedGate{fmt.Errorf("the verdict is %s, which fails --fail-if %s", result.Verdict, f.failIf)}
	}
	return err
}

func (f *compareFlags) fromServer(ctx context.Context, baseline, candidate string) (api.Compared, error) {
	c, err := connect()
	if err != nil {
		return api.Compared{}, err
	}
	return c.Model(f.live).Compare(ctx, baseline, candidate)
}

func (f *compareFlags) fromFiles(ctx context.Context, baseline, candidate string) (none api.Compared, err error) {
	var logs [2]*logfile.Log
	var settings spec.Settings
	if logs[0], settings, err = f.model.openLog(ctx, &f.reading, []string{baseline}); err != nil {
		return none, err
	}
	defer logs[0].Close()
	if logs[1], err = f.reading.open(ctx, []string{candidate}, settings.Features); err != nil {
		return none, err
	}
	defer logs[1].Close()
	schema, err := spec.Compile(settings)
	if err != nil {
		return none, err
	}
	agents := [2]compare.Agent{{Name: stem(baseline)}, {Name: stem(candidate)}}
	if agents[0].Name == agents[1].Name {
		agents[0].Name, agents[1].Name = baseline, candidate
	}
	for i, log := range logs {
		if agents[i].Episodes, err = compare.Read(ctx, schema, log.Source()); err != nil {
			return none, err
		}
		if len(agents[i].Episodes) == 0 {
			return none, fmt.Errorf("%q holds no episode", agents[i].Name)
		}
	}
	return compare.Two(agents[0], agents[1], schema.Features()), nil
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

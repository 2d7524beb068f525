package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/actions/prototype"
	"github.com/brink-rl/brink/internal/report/analysis"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
)

func init() { commands = append(commands, newRulesCommand) }

type rulesFlags struct {
	subjectFlags
	options api.RuleOptions
}

func newRulesCommand() *cobra.Command {
	var f rulesFlags
	cmd := &cobra.Command{
		Use:     "rules LOG... [--count K]",
		GroupID: groupPolicy,
		Short:   "Sum up the logged agent as a few prototype rules",
		Long: `Fit rules of the form "if the state is like this logged one, do that", and print
each with its coverage, its risk and its direction of risk.

The fit is measured on held-out episodes. The rules describe the agent, and need
not be able to control it.` + subjectHelp,
		Example: `  brink rules run.npz --count 20
  brink rules train.npz deployed.npz --agent deployed
  brink rules --model lander --json`,
		RunE: f.run,
	}
	f.register(cmd)
	f.ignoreFailures = true
	cmd.Flags().IntVar(&f.options.Count, "count", api.DefaultRules, "the `number` of rules")
	return cmd
}

func (f *rulesFlags) run(cmd *cobra.Command, paths []string) error {
	f.options.Seed = f.model.values.Seed
	_, err := f.options.WithDefaults()
	if err := cmp.Or(setPositive(&f.options.Count, f.options.Count, cmd.Flags().Lookup("count")), err); err != nil {
		return err
	}
	result, err := study(cmd, &f.subjectFlags, paths, nil,
		func(ctx context.Context, m *client.Model) (api.Rules, error) {
			return m.Rules(ctx, f.agent, f.options)
		},
		f.fromFiles)
	if err != nil {
		return err
	}
	return printStudy(cmd, f.asJSON, result, result.Studied, func(p *present.Page) { p.Rules(&result) })
}

func (f *rulesFlags) fromFiles(ctx context.Context, s subject) (api.Rules, error) {
	set, err := prototype.Find(ctx, s.Log, f.options)
	if err != nil {
		return api.Rules{}, err
	}
	m, _, err := analysis.Build(ctx, s.schema.Settings(), s.files)
	if err == nil {
		err = prototype.Explain(ctx, set, m)
	}
	return *set, err
}

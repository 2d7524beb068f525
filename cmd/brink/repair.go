package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/actions/repair"
	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/guard"
)

func init() { commands = append(commands, newRepairCommand) }

type repairFlags struct {
	subjectFlags
	options api.RepairOptions
	mean    []string
	out     string
}

func newRepairCommand() *cobra.Command {
	var f repairFlags
	cmd := &cobra.Command{
		Use:     "repair LOG... [--out FILE]",
		GroupID: groupPolicy,
		Short:   "Write an overlay that makes the logged agent fail less",
		Long: `Find a small tilt of the agent's own action probabilities, or a shift of its mean
action, away from failure. It needs no simulator and no training, but the agent
must have drawn its actions at random. Apply it with brink.Overlay in Python.

A tilt is judged on held-out episodes. If its gain cannot be told from noise it
is refused: nothing is written, and the command fails. A shift follows the slope
of 'brink guard', and predicts no gain.` + subjectHelp,
		Example: `  brink repair run.npz --kl 0.02 --out overlay.json
  brink repair run.csv --mean mean_0,mean_1 --out overlay.json
  brink repair --model cartpole --agent v3 --out overlay.json`,
		RunE: f.run,
	}
	f.register(cmd, "risky", "derive")
	flags, o := cmd.Flags(), &f.options
	flags.Float64Var(&o.KL, "kl", api.DefaultKL, "the budget: the mean KL of a step from the agent's own policy, in `nats`")
	flags.Float64Var(&o.Entropy, "entropy", api.DefaultEntropy, "the floor: the `share` of the agent's entropy to keep")
	flags.IntVar(&o.MinCount, "min-count", api.DefaultMinCount, "how many `times` an action must have been taken at a node to have an advantage there")
	flags.Uint64Var(&o.Seed, "seed", 0, "the seed of the split into held-out episodes")
	flags.BoolVar(&o.Force, "force", false, "write the overlay though held-out episodes do not show a gain")
	flags.StringSliceVar(&f.mean, "mean", nil, "the `columns` that hold the mean of a continuous action, before its noise")
	flags.StringVar(&f.out, "out", "", "the `file` to write the overlay to (default: only report)")
	return cmd
}

func (f *repairFlags) run(cmd *cobra.Command, paths []string) error {
	flag, o := cmd.Flags().Lookup, &f.options
	_, err := o.WithDefaults()
	err = cmp.Or(setPositive(&o.KL, o.KL, flag("kl")), setPositive(&o.Entropy, o.Entropy, flag("entropy")), setPositive(&o.MinCount, o.MinCount, flag("min-count")), err)
	if err != nil {
		return err
	}
	out, err := prepareOutput(f.out, "overlay.json", paths)
	if err != nil {
		return err
	}
	if out != nil {
		defer func() { _ = out.Cleanup() }()
	}

	result, err := study(cmd, &f.subjectFlags, paths, f.mean,
		func(ctx context.Context, m *client.Model) (api.Repair, error) {
			return m.Repair(ctx, f.agent, f.mean, f.options)
		},
		func(ctx context.Context, s subject) (api.Repair, error) {
			report, err := repair.Run(ctx, s.Log, f.options, func() (*guard.Guard, error) {
				return s.guard(ctx, guard.Options{Agent: f.agent, Mean: f.mean})
			})
			if err != nil {
				return api.Repair{}, err
			}
			return *report, nil
		})
	if err != nil {
		return err
	}
	overlay := result.Overlay
	if overlay != nil && out != nil {
		if err := json.NewEncoder(out).Encode(overlay); err != nil {
			return err
		}
		if err := out.CloseAtomicallyReplace(); err != nil {
			return err
		}
	}
	result.Overlay = nil
	err = printStudy(cmd, f.asJSON, result, result.Studied, func(p *present.Page) {
		if p.Repair(&result); overlay != nil && out != nil {
			p.Line("\nWrote %s.", console.Text(f.out))
		}
	})
	if overlay == nil {
		return fmt.Errorf("the repair is refused: %s", console.Text(result.Reason))
	}
	if result.Refusal != "" {
		fmt.Fprintln(os.Stderr, "warning: the repair was forced:", console.Text(result.Reason))
	}
	return err
}

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/guard"
)

func init() { commands = append(commands, newGuardCommand) }

type guardFlags struct {
	subjectFlags
	out     string
	setting guard.Setting
	names   []string
}

// A madeGuard is a guard, with the version of the live model that it comes from.
type madeGuard struct {
	*guard.Guard
	studied api.Studied
}

func newGuardCommand() *cobra.Command {
	var f guardFlags
	cmd := &cobra.Command{
		Use:     "guard LOG... --out FILE.onnx",
		GroupID: groupPolicy,
		Short:   "Write a guard, which steers a deployed policy's actions away from failure",
		Long: `Learn what an action does to the next state and how dangerous that state is, and
write both as one ONNX file. The log needs actions with exploration noise; the
deployed policy needs none.

A wrong setting does harm, so the guard is untried, and predicts no gain. Choose
its setting with brink.Guard's trial in Python, or give one with --shift.` + subjectHelp,
		Example: `  brink guard walker.npz --out guard.onnx
  brink guard walker.npz --action-names 'torque on hip 1,torque on knee 1,torque on hip 2,torque on knee 2' --out guard.onnx
  brink guard --model walker --agent v3 --out guard.onnx`,
		RunE: f.run,
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "the `file` to write the guard to (default: only report)")
	flags.StringSliceVar(&f.names, "action-names", nil, "what to call each value of an action, as `names` that read well after \"more\"")
	flags.Float64Var(&f.setting.Shift, "shift", 0, "act with no trial, by at most this `share` of half the action's range")
	flags.StringVar(&f.setting.Danger, "danger", "", "with --shift, how far to look ahead: `short|medium|long` (default medium)")
	flags.StringVar(&f.setting.Gate, "gate", "", "with --shift, act where the danger is high or where the action matters: `risk|slope` (default risk)")
	return cmd
}

func (f *guardFlags) run(cmd *cobra.Command, paths []string) error {
	isSet := cmd.Flags().Changed("shift")
	if err := guard.CheckSetting(f.setting); isSet && err != nil {
		return err
	}
	if !isSet && f.setting != (guard.Setting{}) {
		return errors.New("--danger and --gate are parts of a setting: give --shift too")
	}
	out, err := prepareOutput(f.out, "guard.onnx", paths)
	if err != nil {
		return err
	}
	if out != nil {
		defer func() { _ = out.Cleanup() }()
	}
	made, err := study(cmd, &f.subjectFlags, paths, nil, f.askServer, f.fit)
	if err == nil && f.names != nil {
		if made.Guard, err = made.Named(f.names); err != nil {
			err = fmt.Errorf("--action-names: %w", err)
		}
	}
	if err == nil && isSet {
		made.Guard, err = made.With(f.setting)
	}
	if err == nil && out != nil {
		var file []byte
		if file, err = made.MarshalBinary(); err == nil {
			err = writeOutput(out, file)
		}
	}
	if err != nil {
		return err
	}
	return f.print(cmd, made, out != nil)
}

func (f *guardFlags) print(cmd *cobra.Command, made madeGuard, written bool) error {
	result := struct {
		api.Guard
		Setting *guard.Setting `json:"setting"`
		Tried   bool           `json:"tried"`
		api.Studied
	}{Guard: made.Info(), Studied: made.studied}
	if setting, isSet := made.Setting(); isSet {
		result.Setting = &setting
	}
	return printStudy(cmd, f.asJSON, result, made.studied, func(p *present.Page) {
		p.Guard(result.Guard, result.Setting)
		if written {
			p.Line("\nWrote %s.", console.Text(f.out))
		}
	})
}

func (f *guardFlags) askServer(ctx context.Context, m *client.Model) (madeGuard, error) {
	answer, err := m.Guard(ctx, f.agent)
	if err != nil {
		return madeGuard{}, err
	}
	g, err := guard.Read(answer.File)
	return madeGuard{g, answer.Studied}, err
}

func (f *guardFlags) fit(ctx context.Context, s subject) (madeGuard, error) {
	if f.names != nil && len(f.names) != s.Actions.Width {
		return madeGuard{}, fmt.Errorf("--action-names has %d names, but an action has %d values", len(f.names), s.Actions.Width)
	}
	g, err := s.guard(ctx, guard.Options{Agent: f.agent})
	return madeGuard{Guard: g}, err
}

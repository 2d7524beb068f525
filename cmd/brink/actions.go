package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
)

func init() { commands = append(commands, newActionsCommand) }

type actionsFlags struct {
	subjectFlags
	state    string
	episodes []string
}

func newActionsCommand() *cobra.Command {
	var f actionsFlags
	cmd := &cobra.Command{
		Use:     "actions LOG... [--state 0.1,0.2,...]",
		GroupID: groupPolicy,
		Short:   "Tell which actions are dangerous, and where episodes were lost",
		Long: `List the states where the agent's choice adds most risk, the dead ends that no
known action leads out of, and the step at which each failed episode was lost.

With --state, print the risk of each action in that state.` + subjectHelp,
		Example: `  brink actions run.npz
  brink actions train.npz --episodes deployed.npz --json
  brink actions --model grid --state x=4,y=1`,
		RunE: f.run,
	}
	cmd.Flags().StringArrayVar(&f.episodes, "episodes", nil, "a `log` whose failed episodes are traced, and not learned; may be repeated")
	f.register(cmd)
	cmd.Flags().StringVar(&f.state, "state", "", "a value for each feature: `numbers` in the log's order, or name=number pairs")
	cmd.MarkFlagsMutuallyExclusive("state", "episodes")
	return cmd
}

func (f *actionsFlags) run(cmd *cobra.Command, paths []string) error {
	if cmd.Flags().Changed("state") {
		answers, err := study(cmd, &f.subjectFlags, paths, nil, f.askServer, f.askFiles)
		if err != nil {
			return err
		}
		answer := struct {
			api.ActionAnswer
			Horizon int `json:"horizon"`
			api.Studied
		}{answers.Answers[0], answers.Horizon, answers.Studied}
		return printStudy(cmd, f.asJSON, answer, answer.Studied, func(p *present.Page) { p.ActionRisks(answer.ActionAnswer, answer.Horizon) })
	}
	result, err := study(cmd, &f.subjectFlags, paths, nil,
		func(ctx context.Context, m *client.Model) (api.ActionSummary, error) {
			return m.Actions(ctx, f.agent)
		},
		f.summarise)
	if err != nil {
		return err
	}
	return printStudy(cmd, f.asJSON, result, result.Studied, func(p *present.Page) { p.Actions(&result) })
}

func (f *actionsFlags) askServer(ctx context.Context, m *client.Model) (api.ActionAnswers, error) {
	status, err := m.Status(ctx)
	if err != nil {
		return api.ActionAnswers{}, err
	}
	state, err := stateFlag(f.state, status.Settings.Features)
	if err != nil {
		return api.ActionAnswers{}, err
	}
	return m.ActionRisks(ctx, api.ActionQuery{States: state, Agent: f.agent})
}

func (f *actionsFlags) askFiles(ctx context.Context, s subject) (api.ActionAnswers, error) {
	answers := api.ActionAnswers{Horizon: s.schema.Settings().Horizon}
	state, err := stateFlag(f.state, s.Features)
	if err != nil {
		return answers, err
	}
	account, err := s.account(ctx)
	if err == nil {
		answers.Answers, err = account.Answers(ctx, state)
	}
	return answers, err
}

func (s subject) account(ctx context.Context) (*actionrisk.Account, error) {
	f, err := s.forecast(ctx)
	if err != nil {
		return nil, err
	}
	return actionrisk.New(ctx, s.Log, f, s.schema.Settings().Seed)
}

func (f *actionsFlags) summarise(ctx context.Context, s subject) (api.ActionSummary, error) {
	account, err := s.account(ctx)
	if err != nil {
		return api.ActionSummary{}, err
	}
	traced := s.Log
	if len(f.episodes) > 0 {
		files, err := f.reading.open(ctx, f.episodes, s.Features)
		if err != nil {
			return api.ActionSummary{}, err
		}
		defer files.Close()
		if traced, err = experience.Load(ctx, s.schema, files.Source(), experience.Options{Strict: true}); err != nil {
			return api.ActionSummary{}, fmt.Errorf("--episodes: %w", err)
		}
	}
	summary, err := account.Summary(ctx, s.Log, traced)
	if err != nil {
		return api.ActionSummary{}, err
	}
	return *summary, nil
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func init() { commands = append(commands, newExplainCommand) }

type explainFlags struct {
	state  string
	query  spec.Query
	asJSON bool
}

// explained is one explanation, with what its answer says of the model.
type explained struct {
	api.Explanation
	Features   []string `json:"features"`
	Generation uint64   `json:"generation"`
	api.Staleness
}

func newExplainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:     "explain MODEL --state 0.1,0.2,...",
		GroupID: groupServer,
		Short:   "Tell how close a state is to failure, and why",
		Long:    "Print a state's risk, the features that push it up, and the logged failures that it resembles." + serverHelp,
		Example: `  brink explain lander --state 0.6,0.9,0.9,-0.3,-0.3,0,0,0
  brink explain grid --state x=4,y=1 --objective reward --json`,
		Args:              needsModel,
		ValidArgsFunction: completeModel,
		RunE:              withModel(f.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.state, "state", "", "a value for each feature: `numbers` in the model's order, or name=number pairs")
	flags.StringVar(&f.query.Objective, "objective", spec.ObjectiveRisk, "what the direction raises: risk, graded_risk, reward, or a logged `column`")
	flags.StringVar(&f.query.Direction, "direction", "", "where the direction comes from: `forecast|reachable` (default: the model's)")
	flags.IntVar(&f.query.Depth, "depth", 0, "how many `edges` the reachable set extends over (default: the model's)")
	flags.BoolVar(&f.asJSON, "json", false, "print the explanation as JSON")
	completeWith(cmd, "objective", spec.ObjectiveRisk, spec.ObjectiveGraded, episode.RewardColumn)
	completeWith(cmd, "direction", spec.ByForecast, spec.ByReachable)
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, m *client.Model, _ []string) error {
	status, err := m.Status(cmd.Context())
	if err != nil {
		return err
	}
	state, err := stateFlag(f.state, status.Settings.Features)
	if err != nil {
		return err
	}
	answer, err := m.Explain(cmd.Context(), api.Query{States: state, Query: f.query})
	if err != nil {
		return err
	}
	e := answer.Explanations[0]
	return printResult(cmd, f.asJSON, explained{e, answer.Features, answer.Generation, answer.Staleness}, func(p *present.Page) {
		p.Explanation(e, f.query, status.Settings.Horizon)
		p.Staleness(answer.Staleness)
	})
}

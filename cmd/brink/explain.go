package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/model"
)

func init() { commands = append(commands, newExplainCommand) }

type explainFlags struct {
	state  string
	query  model.Query
	asJSON bool
}

// explained is one explanation, with what its answer says of the model.
type explained struct {
	model.Explanation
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
	flags.StringVar(&f.query.Objective, "objective", model.ObjectiveRisk, "what the direction raises: risk, graded_risk, reward, or a logged `column`")
	flags.StringVar(&f.query.Direction, "direction", "", "where the direction comes from: `forecast|reachable` (default: the model's)")
	flags.IntVar(&f.query.Depth, "depth", 0, "how many `edges` the reachable set extends over (default: the model's)")
	flags.BoolVar(&f.asJSON, "json", false, "print the explanation as JSON")
	completeWith(cmd, "objective", model.ObjectiveRisk, model.ObjectiveGraded, episode.RewardColumn)
	completeWith(cmd, "direction", model.ByForecast, model.ByReachable)
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, m *client.Model, _ []string) error {
	status, err := m.Status(cmd.Context())
	if err != nil {
		return err
	}
	state, err := parseState(f.state, status.Settings.Features)
	if err != nil {
		return fmt.Errorf("--state: %w. The features are %q", err, status.Settings.Features)
	}
	answer, err := m.Explain(cmd.Context(), api.Query{States: episode.Rows{Width: len(state), Values: state}, Query: f.query})
	if err != nil {
		return err
	}
	e := answer.Explanations[0]
	return printResult(cmd, f.asJSON, explained{e, answer.Features, answer.Generation, answer.Staleness}, func(p *present.Page) {
		p.Explanation(e, f.query, status.Settings.Horizon)
		p.Staleness(answer.Staleness)
	})
}

// parseState reads numbers in the features' order, as NumPy or JSON prints them, or name=number pairs in any order.
func parseState(text string, features []string) ([]float32, error) {
	fields := strings.Fields(strings.Trim(text, "[]() \n"))
	if strings.Contains(text, ",") {
		fields = strings.Split(strings.Trim(text, "[]() \n"), ",")
	}
	if len(fields) == 0 {
		return nil, errors.New("give a number for each feature")
	}
	if len(fields) != len(features) {
		return nil, fmt.Errorf("there are %d values, but the model has %d features", len(fields), len(features))
	}
	state, given := make([]float32, len(features)), make([]bool, len(features))
	for i, field := range fields {
		if name, number, named := strings.Cut(field, "="); named {
			if i, field = slices.Index(features, strings.TrimSpace(name)), number; i < 0 {
				return nil, fmt.Errorf("%q is no feature", name)
			}
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(field), 32)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("%q is %q, which is no finite number", features[i], field)
		}
		if given[i] {
			return nil, fmt.Errorf("%q is given twice", features[i])
		}
		state[i], given[i] = float32(value), true
	}
	return state, nil
}

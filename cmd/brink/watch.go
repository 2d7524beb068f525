package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
)

func init() { commands = append(commands, newWatchCommand) }

type watchFlags struct {
	last, count uint
	after       uint64
	agent, kind string
	asJSON      bool
}

func newWatchCommand() *cobra.Command {
	var f watchFlags
	cmd := &cobra.Command{
		Use:     "watch MODEL",
		GroupID: groupServer,
		Short:   "Follow a model's alerts",
		Long: `Print a model's latest alerts, then each new one as it is raised, until interrupted.
It carries on through a restart of the server, and neither misses nor repeats an alert.

Alerts come from monitored transitions: see --mode in brink load --help.` + serverHelp,
		Example: `  brink watch lander
  brink watch lander --last 0 --json | jq .risk
  brink watch lander --after 0 --count 5`,
		Args:              needsModel,
		ValidArgsFunction: completeModel,
		RunE:              withModel(f.run),
	}
	flags := cmd.Flags()
	flags.UintVar(&f.last, "last", 10, "start with up to this `many` earlier alerts")
	flags.Uint64Var(&f.after, "after", 0, "start after the alert with this `id`; 0 is the oldest that is kept")
	flags.UintVar(&f.count, "count", 0, "stop after this `many` alerts")
	flags.StringVar(&f.agent, "agent", "", "print only the alerts of the agent with this `name`")
	flags.StringVar(&f.kind, "kind", "", "print the alerts of `risk|drift|all` (default: all, but risk with --json)")
	flags.BoolVar(&f.asJSON, "json", false, "print each alert, with its explanation, as a line of JSON")
	cmd.MarkFlagsMutuallyExclusive("last", "after")
	return cmd
}

func (f *watchFlags) run(cmd *cobra.Command, m *client.Model, _ []string) error {
	if f.last >= api.MaxAlerts {
		return fmt.Errorf("--last must be under %d; --after 0 prints all that are kept", api.MaxAlerts)
	}
	kind := api.AnyAlert
	if f.asJSON { // a program that hands over at each line must ask for more
		kind = api.RiskAlert
	}
	m = m.WithAlerts(cmp.Or(api.AlertKind(f.kind), kind))
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	earlier, err := m.Alerts(ctx, int(f.last)+1)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("after") && len(earlier) > int(f.last) {
		f.after = earlier[0].ID
	}
	cmd.PrintErrf("Watching %s. Press Ctrl+C to stop.\n", m.Name())

	enough, printed := errors.New("enough alerts"), uint(0)
	err = m.Watch(ctx, f.after, func(alert api.Alert) (err error) {
		switch {
		case f.agent != "" && !api.IsAgent(f.agent, alert.Agent):
			return nil
		case f.asJSON:
			err = json.NewEncoder(out).Encode(alert)
		default:
			var page present.Page
			page.Alert(alert)
			err = page.Flush(out)
		}
		if printed++; err == nil && printed == f.count {
			return enough
		}
		return err
	})
	if errors.Is(err, enough) || ctx.Err() != nil {
		return nil //nolint:nilerr // an interrupt is how watching ends
	}
	return err
}

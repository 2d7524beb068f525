package main

import (
	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
)

func init() { commands = append(commands, newStatusCommand) }

func newStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status [MODEL]",
		GroupID: groupServer,
		Short:   "List the models, or describe one",
		Long:    "List the server's models, or print one model's summary, its settings and each stage's lag." + serverHelp,
		Example: `  brink status
  brink status lander --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeModel,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := connect()
			if err != nil {
				return err
			}
			if len(args) == 1 {
				status, err := c.Model(args[0]).Status(cmd.Context())
				if err != nil {
					return err
				}
				return printStatus(cmd, status, asJSON)
			}
			models, err := c.Models(cmd.Context())
			if err != nil {
				return err
			}
			return printResult(cmd, asJSON, api.Models{Models: models}, func(p *present.Page) { p.Models(models) })
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printStatus(cmd *cobra.Command, status api.Status, asJSON bool) error {
	return printResult(cmd, asJSON, status, func(p *present.Page) { p.Status(status) })
}

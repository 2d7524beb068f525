package main

import (
	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
)

// printResult prints a value as JSON, or else the page that describes it.
func printResult(cmd *cobra.Command, asJSON bool, value any, describe func(*present.Page)) error {
	if asJSON {
		return console.JSON(cmd.OutOrStdout(), value)
	}
	var page present.Page
	describe(&page)
	return page.Flush(cmd.OutOrStdout())
}

package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The headings under which --help lists the flags that several commands share. A command's own come first.
const (
	headingOwn      = "Flags"
	headingFailures = "What is a failure"
	headingForecast = "The forecast"
	headingGraph    = "The graph of states"
	headingLayout   = "Logs whose layout is not recognised"
)

const headingKey = "heading"

// listUnder puts the flags that are added to a set, from now until done is called, under a heading.
func listUnder(flags *pflag.FlagSet, heading string) (done func()) {
	earlier := map[string]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { earlier[flag.Name] = true })
	return func() {
		flags.VisitAll(func(flag *pflag.Flag) {
			if !earlier[flag.Name] && flag.Annotations[headingKey] == nil {
				moveUnder(flags, heading, flag.Name)
			}
		})
	}
}

func moveUnder(flags *pflag.FlagSet, heading string, names ...string) {
	for _, name := range names {
		cobra.CheckErr(flags.SetAnnotation(name, headingKey, []string{heading}))
	}
}

// groupFlags makes the help of a command and of those beneath it list flags by heading.
func groupFlags(root *cobra.Command) {
	cobra.AddTemplateFunc("byHeading", flagsByHeading)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages", "{{byHeading .LocalFlags", 1))
}

func flagsByHeading(flags *pflag.FlagSet) string {
	const width = 120
	var parts []string
	for _, heading := range []string{headingOwn, headingFailures, headingForecast, headingGraph, headingLayout} {
		var group pflag.FlagSet
		flags.VisitAll(func(flag *pflag.Flag) {
			if own := append(flag.Annotations[headingKey], headingOwn); own[0] == heading {
				group.AddFlag(flag)
			}
		})
		if group.HasAvailableFlags() {
			parts = append(parts, heading+":\n"+group.FlagUsagesWrapped(width))
		}
	}
	return strings.Join(parts, "\n")
}

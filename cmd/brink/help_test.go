package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestHelpListsEveryFlagOnceAndUnderItsHeading(t *testing.T) {
	want := map[string]string{"fatal": headingFailures, "horizon": headingForecast, "epsilon": headingGraph, "step-column": headingLayout, "json": headingOwn}
	for _, cmd := range newRoot().Commands() {
		headings, heading := map[string][]string{}, ""
		for line := range strings.Lines(cmd.UsageString()) {
			if title, isTitle := strings.CutSuffix(line, ":\n"); isTitle && line[0] != ' ' {
				heading = title
			} else if rest, isFlag := strings.CutPrefix(line[min(6, len(line)):], "--"); isFlag && heading != "Examples" {
				name := strings.Fields(rest)[0]
				headings[name] = append(headings[name], heading)
			}
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			got, expected := headings[flag.Name], want[flag.Name]
			if !flag.Hidden && (len(got) != 1 || expected != "" && got[0] != expected && cmd.Name() != "train") {
				t.Errorf("brink %s lists --%s under %q", cmd.Name(), flag.Name, got)
			}
		})
	}
}

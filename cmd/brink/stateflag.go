package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
)

// stateFlag returns the one state that --state gives.
func stateFlag(text string, features []string) (episode.Rows, error) {
	state, err := parseState(text, features)
	if err != nil {
		return episode.Rows{}, fmt.Errorf("--state: %w. The features are %q", err, features)
	}
	return episode.Rows{Width: len(state), Values: state}, nil
}

var (
	dictionaryKey = regexp.MustCompile(`(?:"([^"]*)"|'([^']*)')\s*:`)
	spacedEquals  = regexp.MustCompile(`\s*=\s*`)
)

// parseState reads numbers in the features' order, as NumPy or JSON prints them, or
// named ones in any order: name=number pairs, or a dictionary of JSON or Python.
func parseState(text string, features []string) ([]float32, error) {
	text = dictionaryKey.ReplaceAllString(text, "${1}${2}=")
	text = spacedEquals.ReplaceAllString(strings.Trim(text, "[](){} \n"), "=")
	fields := strings.Fields(text)
	if strings.Contains(text, ",") {
		fields = strings.Split(text, ",")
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

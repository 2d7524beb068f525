// Package model builds one environment's model from a log, and explains states with it.
package model

import "github.com/brink-rl/brink/pkg/spec"

// Settings are all that a model depends on besides its log.
type Settings = spec.Settings

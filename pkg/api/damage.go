package api

import "fmt"

// A Damage is a sign that a producer records wrongly.
type Damage struct {
	Producer string `json:"producer"`
	Agent    string `json:"agent"`
	// Kind is stable, and is one of the constants below.
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// The kinds of damage.
const (
	ResetAsFinal = "reset_as_final"
	Jumps        = "jumps"
	Padding      = "padding"
	Stuck        = "stuck"
	Wild         = "wild"
	FewSurvivals = "few_survivals"
)

// String returns the damage as a warning.
func (d Damage) String() string {
	if d.Agent == "" {
		return fmt.Sprintf("producer %q: %s", d.Producer, d.Message)
	}
	return fmt.Sprintf("producer %q (agent %q): %s", d.Producer, d.Agent, d.Message)
}

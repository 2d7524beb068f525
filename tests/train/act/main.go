// Act prints the actions that Go takes with the policy file named by its
// argument, for the JSON list of observations on its standard input. The tests
// compare them with Python's.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/brink-rl/brink/pkg/policy/trained"
)

func main() {
	data, err := os.ReadFile(os.Args[1])
	check(err)
	policy, err := trained.Parse(data)
	check(err)
	var observations [][]float64
	check(json.NewDecoder(os.Stdin).Decode(&observations))
	var result struct{ Actions, Probabilities [][]float64 }
	for step, observation := range observations {
		action, err := policy.Act(observation, step, nil)
		check(err)
		result.Actions = append(result.Actions, action)
		result.Probabilities = append(result.Probabilities, policy.Probabilities(observation))
	}
	check(json.NewEncoder(os.Stdout).Encode(result))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Apply applies the overlay that it is given to each line of its input, for comparing Go with Python.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/brink-rl/brink/pkg/overlay"
)

func main() {
	o, err := overlay.Load(os.Args[1])
	for lines := json.NewDecoder(os.Stdin); err == nil && lines.More(); {
		var line struct {
			Observation []float32
			Own, Std    []float64
		}
		var changed []float64
		if err = lines.Decode(&line); err == nil && line.Std == nil {
			changed, err = o.Apply(line.Observation, line.Own)
		} else if err == nil {
			changed, err = o.Shift(line.Observation, line.Own, line.Std)
		}
		if err == nil {
			err = json.NewEncoder(os.Stdout).Encode(changed)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

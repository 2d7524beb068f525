package overlay_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/overlay"
)

// Every later release must read this file.
const stored = "testdata/version1.json"

func TestAStoredOverlayTiltsOnlyFamiliarStates(t *testing.T) {
	o, err := overlay.Load(stored)
	if err != nil {
		t.Fatal(err)
	}
	own := []float64{0.5, 0.25, 0, 0.25}
	total := 0.5 + 0.25*math.E + 0.25
	for x, want := range map[float32][]float64{
		10.5: {0.5 / total, 0.25 * math.E / total, 0, 0.25 / total},
		12.5: own, // beyond its node's reach
		16:   own, // its node has no tilt
		8.5:  own, // below the logged range
	} {
		if got, err := o.Apply([]float32{x}, own); err != nil || !floats.EqualApprox(got, want, 1e-15) {
			t.Errorf("at %v: %v, %v; want %v", x, got, err, want)
		}
	}
	for _, bad := range [][]float64{{0.5, 0.5}, {2, -1, 0}, {1, 1, 1}, {math.NaN(), 0, 1}} {
		if _, err := o.Apply([]float32{10}, bad); err == nil {
			t.Errorf("%v passed for probabilities", bad)
		}
	}
}

func TestDamagedFilesAreRefused(t *testing.T) {
	sound, err := os.ReadFile(stored)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{`"version": 1`, `"version": 3`, "format version 3"},
		{"brink-overlay", "brink-policy", "not a Brink overlay"},
		{"[0, 1, 5]", "[0, 1]", "nodes[0]"},
		{`"span": [2]`, `"span": [0]`, "positive span"},
		{"]\n}", "", "not a Brink overlay"},
	} {
		path := filepath.Join(t.TempDir(), "overlay.json")
		if err := os.WriteFile(path, []byte(strings.Replace(string(sound), c[0], c[1], 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := overlay.Load(path); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: %v", c[1], err)
		}
	}
}

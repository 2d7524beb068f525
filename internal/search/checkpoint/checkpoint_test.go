package checkpoint_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/brink-rl/brink/internal/search/checkpoint"
)

func TestOnlyTheSameFormatLoads(t *testing.T) {
	path, format := filepath.Join(t.TempDir(), "state.json"), checkpoint.Format{Name: "test", Version: 2}
	var state float64
	if err := format.Load(path, &state); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if err := format.Save(path, math.Pi); err != nil {
		t.Fatal(err)
	}
	if format.Save(path, math.NaN()) == nil {
		t.Error("NaN was saved")
	}
	if err := format.Load(path, &state); err != nil || state != math.Pi {
		t.Errorf("after a failed save, got %v, %v", state, err)
	}
	for _, other := range []checkpoint.Format{{Name: "test", Version: 1}, {Name: "other", Version: 2}} {
		if other.Load(path, &state) == nil {
			t.Errorf("%v read the file", other)
		}
	}
}

func TestACurveResumesAtItsPosition(t *testing.T) {
	for _, c := range []struct {
		old      string
		position int
		want     string // "" if the file must be refused and left alone
	}{
		{"", 0, "n,y\n30,0.5\n"},
		{"n,y\n10,1\n", 0, "n,y\n30,0.5\n"},
		{"n,y\n10,1\n20,2\n30,3\n", 20, "n,y\n10,1\n20,2\n30,0.5\n"},
		{"n,y\n10,1\n2", 20, "n,y\n10,1\n30,0.5\n"},
		{"episode,step\n1,1\n", 0, ""},
	} {
		path := filepath.Join(t.TempDir(), "curve.csv")
		if err := os.WriteFile(path, []byte(c.old), 0o600); err != nil {
			t.Fatal(err)
		}
		curve, err := checkpoint.OpenCurve(path, []string{"n", "y"}, c.position)
		err = errors.Join(err, curve.Append(30, 0.5), curve.Close())
		got, _ := os.ReadFile(path)
		if refused := c.want == ""; refused != (err != nil) || refused && string(got) != c.old || !refused && string(got) != c.want {
			t.Errorf("%q at %d became %q: %v", c.old, c.position, got, err)
		}
	}
}

package forecast

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func marshalled(t testing.TB, f *Forecast) []byte {
	t.Helper()
	data, err := f.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// smallForecasts returns one of networks, with every setting that a file must keep, and one with a chain.
func smallForecasts(t testing.TB) []*Forecast {
	settings := cartSettings(1)
	settings.History, settings.Risky = 3, "speed > 0.06"
	settings.Derived = []spec.Derived{{Name: "speed", Expression: "abs(v)"}}
	settings.Groups = []spec.Group{{Name: "motion", Features: []string{"v", "speed"}}}
	return []*Forecast{
		fitted(t, settings, carts(settings, 20, 1), Options{Position: 1<<63 + 1}),
		fitted(t, gridSettings, walks(10, 2), Options{Discrete: true}),
	}
}

// resealed returns changed data with the checksum that Brink would have given it.
func resealed(data []byte) []byte {
	const trailer = 76
	data = slices.Clone(data)
	if len(data) >= trailer {
		sum := sha256.Sum256(data[:len(data)-trailer])
		hex.Encode(data[len(data)-2*len(sum):], sum[:])
	}
	return data
}

func TestAFileGivesBackTheSameForecast(t *testing.T) {
	for _, f := range smallForecasts(t) {
		data, path := marshalled(t, f), filepath.Join(t.TempDir(), "f.onnx")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		read, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(marshalled(t, read), data) {
			t.Errorf("the %s forecast changed on its way through a file", f.Info().Kind)
		}
		// This fails when the content gains a field that the file does not hold.
		got, want := read.content, f.content
		got.Members, want.Members = nil, nil
		if !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, wrote %+v", got, want)
		}
		states := Consecutive(carts(f.Settings, 1, 2)[0].States, 0)
		if options := (ExplainOptions{Changes: 2}); !reflect.DeepEqual(explained(t, read, states, options), explained(t, f, states, options)) {
			t.Errorf("the %s forecast explains otherwise once it was read", f.Info().Kind)
		}
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	data := marshalled(t, smallForecasts(t)[0])
	replaced := func(old, with string) []byte { return resealed(bytes.Replace(data, []byte(old), []byte(with), 1)) }
	for _, c := range []struct {
		data []byte
		want string
	}{
		{nil, "empty"},
		{[]byte("episode,step,x\n"), "not a forecast that Brink wrote"},
		{data[:len(data)/2], "cut short or changed"},
		{append(slices.Clone(data), '\n'), "cut short or changed"},
		{onnx.Format{Kind: "guard", Version: 1}.Marshal(onnx.NewGraph("g"), nil), `holds a "guard"`},
		{onnx.Format{Kind: "forecast", Version: 2}.Marshal(onnx.NewGraph("g"), nil), "upgrade Brink"},
		{fileFormat.Marshal(onnx.NewGraph("g"), nil), "damaged"},
		{replaced(`"horizons":[1,`, `"horizons":[9,`), "horizons are out of order"},
		{resealed(bytes.ReplaceAll(data, []byte("members.weights1"), []byte("members.weights9"))), "lacks the tensor"},
	} {
		if _, err := Read(c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
	rng := seeded(1)
	for range 100 {
		flipped, at := slices.Clone(data), rng.IntN(len(data))
		flipped[at] ^= 1 << rng.IntN(8)
		if _, err := Read(flipped); err == nil {
			t.Errorf("a flipped bit in byte %d went unnoticed", at)
		}
	}
}

// FuzzRead writes over part of a good file and mends the checksum, so that the checks behind it are reached.
func FuzzRead(f *testing.F) {
	var files [][]byte
	for i, forecast := range smallForecasts(f) {
		data := marshalled(f, forecast)
		files = append(files, data)
		for _, before := range []string{`"feature":`, `"knots":`, `"summary":`, `"space":[`, `"history":`, `"causes":`, storedKnots, storedAnchors} {
			f.Add(uint8(i), uint32(bytes.LastIndex(data, []byte(before))+len(before)), []byte("7"))
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint32, patch []byte) {
		data := slices.Clone(files[int(file)%len(files)])
		copy(data[int(at)%len(data):], patch)
		if forecast, err := Read(resealed(data)); err == nil {
			width := len(forecast.Settings.Features)
			states := Consecutive(episode.Rows{Width: width, Values: slices.Repeat([]float32{0.9, 0.03, 6}, width)}, 0)
			_, _ = forecast.Explain(t.Context(), states, ExplainOptions{Changes: 1}) // it must not panic
		}
	})
}

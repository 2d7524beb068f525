package guard

import (
	"encoding/base64"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/forecast"
)

// fileFormat is described in README.md.
var fileFormat = onnx.Format{Kind: "guard", Version: 1}

// The names of the stored tensors, of the inputs whose defaults are the setting, and of the metadata.
const (
	storedCritics, storedUsual         = "critics", "usual"
	inputShift, inputDanger, inputGate = "shift", "danger", "gate"
	keyInfo, keyForecast, keyTrial     = "guard", "forecast_file", "trial"
)

// MarshalBinary returns the guard's file: an ONNX model that gives its actions in
// any runtime, and from which Read restores it. Equal guards give equal bytes.
func (g *Guard) MarshalBinary() ([]byte, error) {
	held, err := g.forecast.MarshalBinary()
	if err != nil {
		return nil, err
	}
	graph := onnx.NewGraph(fileFormat.Kind)
	nodes := g.model.Store(graph)
	g.writeGraph(graph, nodes)
	metadata, err := onnx.Encode(map[string]any{
		keyInfo: g.info, dynamics.Key: nodes.Description,
		"inputs": map[string]any{"dangers": dangers, "gates": gates, "safe": safeUpTo},
	})
	if err != nil {
		return nil, err
	}
	metadata[keyForecast] = base64.StdEncoding.EncodeToString(held)
	if g.trial != "" {
		metadata[keyTrial] = g.trial
	}
	return fileFormat.Marshal(graph, metadata), nil
}

// Load reads the guard in a file.
func Load(path string) (*Guard, error) { return onnx.Load(path, Read) }

// Read returns the guard that MarshalBinary or Python's Guard.save wrote. It
// returns an error for a file that is damaged, of another kind, or of a newer version.
func Read(data []byte) (*Guard, error) {
	file, err := fileFormat.Read(data)
	if err != nil {
		return nil, err
	}
	r, g := &onnx.Reader{File: file}, &Guard{content: &content{}, trial: file.Metadata[keyTrial]}
	for _, step := range []func(*onnx.Reader){g.readForecast, g.readModel, g.readCritics, g.readSetting} {
		step(r)
		if r.Fault != nil {
			return nil, fileFormat.Damaged(r.Fault)
		}
	}
	return g, nil
}

func (c *content) readForecast(r *onnx.Reader) {
	data, err := base64.StdEncoding.DecodeString(r.Metadata[keyForecast])
	if err == nil {
		c.forecast, err = forecast.Read(data)
	}
	r.Require(err == nil, "its forecast: %w", err)
}

func (c *content) readModel(r *onnx.Reader) {
	r.JSON(keyInfo, &c.info)
	c.model = dynamics.Read(r, len(c.forecast.Schema().Settings().Features))
}

func (c *content) readCritics(r *onnx.Reader) {
	c.describe()
	r.Require(len(c.info.ActionNames) == len(c.info.Low), "its actions' names do not fit them")
	c.critics = r.Networks(storedCritics, c.model.Features(), outputs)
	if c.info.Discrete {
		c.usual = r.Floats(storedUsual, 0, math.MaxFloat32, c.usualShape()...)
	} else {
		c.usual = r.Floats(storedUsual, leastSteepness, math.MaxFloat32, c.usualShape()...)
	}
}

func (c *content) usualShape() []int {
	if c.info.Discrete {
		return []int{len(dangers), len(gates), shiftSteps + 1}
	}
	return []int{len(dangers)}
}

func (g *Guard) readSetting(r *onnx.Reader) {
	shift, numbers := r.Floats(inputShift, 0, 1), slices.Concat(onnx.ReadArray[int64](r, inputDanger), onnx.ReadArray[int64](r, inputGate))
	if r.Fault == nil {
		g.shift, g.danger, g.gate = shift[0], int(numbers[0]), int(numbers[1])
		r.Require(uint(g.danger) < uint(len(dangers)) && uint(g.gate) < uint(len(gates)), "its setting is unknown")
	}
}

package actionrisk

import (
	"bytes"
	"encoding/gob"
	"fmt"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/nearest"
)

// formatVersion is that of an encoded Table.
const formatVersion = 1

// stored is a Table with its fields exported for package gob, and without its search indexes.
type stored struct {
	Version            int
	Features           []string
	Horizon            int
	Extent             api.Extent
	Scale, ActionScale stategraph.Scale
	Space              api.ActionSpace
	Typical            [][]float32
	Reach              float64
	Exact              bool
	Cells              []storedCell
	Nodes              []storedNode
}

type storedCell struct {
	Center          []float32
	Direction, Cuts []float64
}

type storedNode struct {
	Risk, Lowest float64
	Visits       int
	State        []float64
	Actions      []storedAction
}

type storedAction struct {
	Risk, Lowest               float64
	Bin, Count, Failures, Seen int
	Best                       bool
}

// MarshalBinary encodes the table, so that another process can answer from it.
func (t *Table) MarshalBinary() ([]byte, error) {
	s := stored{
		Version: formatVersion, Features: t.features, Horizon: t.horizon, Extent: t.extent, Scale: t.scale,
		ActionScale: t.bins.scale, Space: t.bins.space, Typical: t.bins.typical, Reach: t.cover.reach, Exact: t.cover.exact,
	}
	for id, c := range t.cover.cells {
		s.Cells = append(s.Cells, storedCell{t.cover.index.Point(int32(id)), c.direction, c.cuts})
	}
	for _, n := range t.nodes {
		actions := make([]storedAction, len(n.actions))
		for i, a := range n.actions {
			actions[i] = storedAction{a.risk, a.lowest, a.bin, a.count, a.failures, a.seen, n.best == &n.actions[i]}
		}
		s.Nodes = append(s.Nodes, storedNode{n.risk, n.lowest, n.visits, n.state, actions})
	}
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(s)
	return encoded.Bytes(), err
}

// UnmarshalBinary reads what MarshalBinary wrote. Whatever stores the bytes must guard them with a checksum.
func (t *Table) UnmarshalBinary(data []byte) error {
	var s stored
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&s); err != nil {
		return fmt.Errorf("the table of actions is damaged: %w", err)
	}
	if s.Version != formatVersion {
		return fmt.Errorf("the table of actions has format version %d, and this program reads version %d", s.Version, formatVersion)
	}
	*t = Table{features: s.Features, horizon: s.Horizon, extent: s.Extent, scale: s.Scale, nodes: make([]node, len(s.Nodes))}
	t.bins = bins{space: s.Space, typical: s.Typical, scale: s.ActionScale}
	if !s.Space.Discrete {
		t.bins.buildIndex()
	}
	t.cover = partition{index: nearest.New(len(s.Features)), reach: s.Reach, exact: s.Exact}
	var centers []float32
	for _, c := range s.Cells {
		centers = append(centers, c.Center...)
		t.cover.cells = append(t.cover.cells, cell{t.cover.nodes, c.Direction, c.Cuts})
		t.cover.nodes += 1 + int32(len(c.Cuts))
	}
	t.cover.index.Add(centers)
	for id, from := range s.Nodes {
		n := &t.nodes[id]
		*n = node{prospect: prospect{risk: from.Risk, lowest: from.Lowest}, visits: from.Visits, state: from.State, actions: make([]action, len(from.Actions))}
		for i, a := range from.Actions {
			n.actions[i] = action{prospect: prospect{risk: a.Risk, lowest: a.Lowest}, bin: a.Bin, count: a.Count, failures: a.Failures, seen: a.Seen}
			if a.Best {
				n.best = &n.actions[i]
			}
		}
	}
	return nil
}

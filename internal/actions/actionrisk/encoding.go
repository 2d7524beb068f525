package actionrisk

import (
	"bytes"
	"encoding/gob"
	"fmt"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/pkg/nearest"
)

// formatVersion is that of an encoded Account.
const formatVersion = 1

// stored is an Account without its forecast, with its fields exported for package gob.
type stored struct {
	Version int
	About   about
	Model   []byte
	// These are those of a table.
	States []float32
	Bins   bins
	Nodes  []node
}

// MarshalBinary encodes the account, so that another process can answer from it.
func (a *Account) MarshalBinary() (data []byte, err error) {
	s := stored{Version: formatVersion, About: a.about}
	if t := a.table; t != nil {
		s.Bins, s.Nodes = t.bins, t.nodes
		for id := range int32(len(t.nodes)) {
			s.States = append(s.States, t.index.Point(id)...)
		}
	} else if s.Model, err = a.model.MarshalBinary(); err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	err = gob.NewEncoder(&encoded).Encode(s)
	return encoded.Bytes(), err
}

// UnmarshalBinary reads what MarshalBinary wrote. Call With before it answers. Whatever stores the bytes must guard them with a checksum.
func (a *Account) UnmarshalBinary(data []byte) (err error) {
	var s stored
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&s); err != nil {
		return fmt.Errorf("the account of actions is damaged: %w", err)
	}
	if s.Version != formatVersion {
		return fmt.Errorf("the account of actions has format version %d, and this program reads version %d", s.Version, formatVersion)
	}
	*a = Account{about: s.About}
	if s.Model != nil {
		a.model, err = dynamics.Unmarshal(s.Model, len(a.Features))
		return err
	}
	a.table = &table{nearest.New(len(a.Features)), s.Bins, s.Nodes}
	a.table.index.Add(s.States)
	return nil
}

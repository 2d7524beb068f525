// Package checkpoint keeps what a long run needs to survive an interruption:
// its state, as versioned JSON that is replaced atomically, and a learning
// curve that agrees with that state after a resume.
package checkpoint

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// A Format names one kind of checkpoint, such as {"brink-tune", 1}.
type Format struct {
	Name    string `json:"format"`
	Version int    `json:"version"`
}

type envelope[State any] struct {
	Format
	State State `json:"state"`
}

// Save replaces the file at path by state. A crash leaves the old file or the new.
func (f Format) Save(path string, state any) error {
	if err := WriteJSON(path, envelope[any]{f, state}); err != nil {
		return fmt.Errorf("cannot write the checkpoint %s: %w", path, err)
	}
	return nil
}

// Load reads what Save wrote into state, a pointer. The error for a missing
// file wraps fs.ErrNotExist.
func (f Format) Load(path string, state any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	var read envelope[json.RawMessage]
	switch err := json.Unmarshal(data, &read); {
	case err != nil:
		return fmt.Errorf("%s is damaged, or is not a %s checkpoint: %w", path, f.Name, err)
	case read.Name != f.Name:
		return fmt.Errorf("%s is not a %s checkpoint. Name another file", path, f.Name)
	case read.Version != f.Version:
		return fmt.Errorf("%s has format version %d, and this brink reads version %d. Resume with the brink that wrote it", path, read.Version, f.Version)
	}
	if err := json.Unmarshal(read.State, state); err != nil {
		return fmt.Errorf("the checkpoint %s is damaged: %w", path, err)
	}
	return nil
}

// WriteJSON replaces the file at path, atomically, by a line of JSON.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}

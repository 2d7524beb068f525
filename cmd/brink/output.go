package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// prepareOutput opens the file of --out before the work, so that a bad path fails at once. It returns nil without --out.
func prepareOutput(name, example string, logs []string) (*renameio.PendingFile, error) {
	if name == "" {
		return nil, nil
	}
	if existing, err := os.Stat(name); err == nil {
		if !existing.Mode().IsRegular() {
			return nil, fmt.Errorf("--out %q is not a plain file: name one, such as %s", name, example)
		}
		for _, path := range logs {
			if log, err := os.Stat(path); err == nil && os.SameFile(log, existing) {
				return nil, fmt.Errorf("--out %q is one of the logs: name another file", name)
			}
		}
	}
	out, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithPermissions(0o666))
	if err != nil {
		return nil, fmt.Errorf("cannot write %q: %w", name, err)
	}
	return out, nil
}

// writeOutput puts the data in the place of whatever the file held.
func writeOutput(out *renameio.PendingFile, data []byte) error {
	if _, err := out.Write(data); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}

package onnx

import (
	"fmt"
	"os"
)

// Load returns what read makes of a file's bytes. An error names the file.
func Load[T any](path string, read func([]byte) (*T, error)) (*T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	value, err := read(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

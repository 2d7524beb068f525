//go:build !windows

package spool

import "os"

func createUnnamed() (*os.File, error) {
	file, err := os.CreateTemp("", "brink-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

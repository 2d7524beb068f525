//go:build windows

package spool

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// An open file cannot be removed on Windows, but the system can delete it on close.
func createUnnamed() (*os.File, error) {
	name := filepath.Join(os.TempDir(), "brink-"+rand.Text())
	return os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}

package checkpoint

import (
	"errors"
	"fmt"
	"os"

	"github.com/gofrs/flock"
)

// A Lock keeps two runs, such as two seeds left with one path, from replacing each other's files.
// The system frees it when its process ends.
type Lock struct{ file *flock.Flock }

// TakeLock locks path for a command of brink, or says that another run has it. The flag is the one that names the path.
func TakeLock(path, command, flag string) (*Lock, error) {
	file := flock.New(path + ".lock")
	switch free, err := file.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("cannot write beside %s: %w", path, err)
	case !free:
		return nil, fmt.Errorf("another brink %s is writing %s. Give each run its own %s", command, path, flag)
	}
	return &Lock{file}, nil
}

// Close frees the lock, and removes its file.
func (l *Lock) Close() error { return errors.Join(os.Remove(l.file.Path()), l.file.Close()) }

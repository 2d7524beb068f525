package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// damagedSuffix ends the name under which the last damaged file is kept.
const damagedSuffix = ".damaged"

// errDamagedFile stands for the ways in which bbolt meets a damaged file: it
// panics on a page that is not what it should be, and faults past the file's end.
var errDamagedFile = errors.New("the journals' file is damaged")

// A file is a bbolt database that is replaced by an empty one when it turns out
// to be damaged. To its journals that is a store that was emptied.
type file struct {
	path      string
	replaced  func()
	current   atomic.Pointer[database]
	replacing sync.Mutex
}

type database struct {
	*bolt.DB
	// abandoned is closed soon after the database is replaced. A panic can leave
	// bbolt's locks held, and the transactions that wait for them never end.
	abandoned chan struct{}
}

func openFile(path string, replaced func()) (*file, error) {
	f := &file{path: path, replaced: replaced}
	err := f.open()
	if errors.Is(err, errDamagedFile) {
		err = f.replace(nil, err)
	}
	return f, err
}

func (f *file) open() error {
	return catchDamage(func() error {
		db, err := bolt.Open(f.path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
		_, fromSystem := errors.AsType[syscall.Errno](err)
		switch {
		case err == nil:
			f.current.Store(&database{db, make(chan struct{})})
			return nil
		case errors.Is(err, bolterrors.ErrTimeout):
			return fmt.Errorf("%s is in use by another process", f.path)
		case fromSystem:
			return fmt.Errorf("open %s: %w", f.path, err)
		}
		return fmt.Errorf("%w: %w", errDamagedFile, err)
	})
}

// replace sets the file aside, unless old is no longer its database.
func (f *file) replace(old *database, damage error) error {
	f.replacing.Lock()
	defer f.replacing.Unlock()
	if old != f.current.Load() {
		return nil
	}
	slog.Warn("setting the journals' file aside; the models are built again from their streams", "kept_as", f.path+damagedSuffix, "error", damage)
	if err := os.Rename(f.path, f.path+damagedSuffix); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w, and cannot be set aside: %w", damage, err)
	}
	if err := f.open(); err != nil {
		return err
	}
	if old != nil {
		time.AfterFunc(time.Second, func() {
			close(old.abandoned)
			_ = catchDamage(old.Close)
		})
	}
	f.replaced()
	return nil
}

func (f *file) View(read func(*bolt.Tx) error) error    { return f.transact((*bolt.DB).View, read) }
func (f *file) Update(write func(*bolt.Tx) error) error { return f.transact((*bolt.DB).Update, write) }

// transact runs a transaction. One that meets damage fails, and the next finds the database empty.
func (f *file) transact(run func(*bolt.DB, func(*bolt.Tx) error) error, body func(*bolt.Tx) error) error {
	db, done := f.current.Load(), make(chan error, 1)
	go func() { done <- catchDamage(func() error { return run(db.DB, body) }) }()
	select {
	case <-db.abandoned:
		return errDamagedFile
	case err := <-done:
		if errors.Is(err, errDamagedFile) || errors.Is(err, bolterrors.ErrIncompatibleValue) {
			return errors.Join(err, f.replace(db, err))
		}
		return err
	}
}

func (f *file) Close() error { return catchDamage(f.current.Load().Close) }

// catchDamage turns a panic or a memory fault into errDamagedFile.
func catchDamage(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamagedFile, cause)
		}
	}()
	return use()
}

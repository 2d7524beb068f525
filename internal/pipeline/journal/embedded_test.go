package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func TestEmbeddedRestartKeepsDataAndNoLeases(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.db")
	store, err := OpenEmbedded(path)
	testbed.Check(t, err)
	f := &fixture{Store: store, t: t}
	f.writer("j", "s").commit(Change, "a")
	if _, err := OpenEmbedded(path); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Fatalf("a second opening gave %v", err)
	}
	testbed.Check(t, store.Close())

	f.Store, err = OpenEmbedded(path)
	testbed.Check(t, err)
	defer f.Close()
	f.expect("j", Cursor{}, "[s]a")
	testbed.Check(t, errorOf(f.Acquire(t.Context(), "j", time.Hour)))
}

// Whatever part of the file is damaged, and whenever, a reader gets the truth or
// an error that makes the writer start again, and the journal then works.
func TestADamagedFileIsSetAside(t *testing.T) {
	const page = 4096
	large := strings.Repeat("s", 2*page)
	fill := func(t *testing.T, path string) *fixture {
		store, err := OpenEmbedded(path)
		testbed.Check(t, err)
		t.Cleanup(func() { store.Close() })
		store.backend.(*embedded).db.current.Load().NoSync = true
		return &fixture{Store: store, t: t}
	}
	sound := filepath.Join(t.TempDir(), "sound.db")
	f := fill(t, sound)
	w := f.writer("j", large)
	for range 3 {
		w.commit(Change, large)
	}
	testbed.Check(t, f.Close())
	content, err := os.ReadFile(sound)
	testbed.Check(t, err)
	pages := len(bytes.TrimRight(content, "\x00"))/page + 1

	damages := map[string]func(*os.File, int) error{
		"cut at":    func(file *os.File, at int) error { return file.Truncate(int64(at*page + 100)) },
		"zeroed at": func(file *os.File, at int) error { return errorOf(file.WriteAt(make([]byte, page), int64(at*page))) },
		"zeroed from": func(file *os.File, at int) error {
			return errorOf(file.WriteAt(make([]byte, len(content)-at*page), int64(at*page)))
		},
	}
	for kind, damage := range damages {
		setAside := 0
		for at := range pages {
			for _, whileOpen := range []bool{false, true} {
				t.Run(fmt.Sprint(kind, " ", at, " ", whileOpen), func(t *testing.T) {
					path := testbed.WriteFile(t, string(content))
					var f *fixture
					if whileOpen {
						f = fill(t, path)
					}
					file, err := os.OpenFile(path, os.O_WRONLY, 0)
					testbed.Check(t, err)
					testbed.Check(t, errors.Join(damage(file, at), file.Close()))
					if !whileOpen {
						f = fill(t, path)
					}
					text, _ := f.readAll("j", Cursor{})
					if !strings.HasPrefix("["+large+"]"+large+large+large, text) {
						t.Fatalf("read %d bytes that were never written", len(text))
					}
					w := &testWriter{f: f}
					w.lease, err = f.Acquire(t.Context(), "j", time.Hour)
					testbed.Check(t, err)
					testbed.Eventually(t, "the journal to be written anew", func() error {
						head, _ := f.Head(t.Context(), "j")
						w.at = head.Cursor
						_, err := w.try(Reset, "mended")
						if text, _ := f.readAll("j", Cursor{}); text != "[mended]" {
							return errors.Join(err, errors.New("it is not"))
						}
						return nil
					})
					if _, err := os.Stat(path + damagedSuffix); err == nil {
						setAside++
					}
				})
			}
		}
		if setAside == 0 {
			t.Errorf("no file was set aside that was %s some page", kind)
		}
	}
}

package journal

import (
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

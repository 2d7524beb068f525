package testbed

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// FlipBit flips one bit on a stopped NATS server's disk: that in the middle of
// the first place where the message blocks of the stream hold the given bytes.
func FlipBit(t T, server *Process, stream string, within []byte) {
	t.Helper()
	flipped := false
	Check(t, filepath.WalkDir(server.Dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".blk") || !strings.Contains(path, "/streams/"+stream+"/") {
			return err
		}
		block, err := os.ReadFile(path)
		at := bytes.Index(block, within)
		if err != nil || at < 0 {
			return err
		}
		block[at+len(within)/2] ^= 1
		flipped = true
		return cmp.Or(os.WriteFile(path, block, 0o600), fs.SkipAll)
	}))
	if !flipped {
		t.Fatalf("no block of %s on %s holds %.40q", stream, server.Name, within)
	}
}

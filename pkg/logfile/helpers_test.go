package logfile_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
)

func open(t testing.TB, content []byte, options logfile.Options) (*logfile.Log, error) {
	options.Stdin = bytes.NewReader(content)
	return logfile.Open(t.Context(), []string{"-"}, options)
}

// batches returns a log's batches, each of which must pass a server's check, and closes it.
func batches(t testing.TB, log *logfile.Log) (all []*episode.Batch) {
	t.Helper()
	defer log.Close()
	steps := 0
	must(t, log.Source()(func(_ uint64, batch *episode.Batch) error {
		all, steps = append(all, batch), steps+batch.Steps()
		return batch.Check(log.Features())
	}))
	if int64(steps) != log.Steps() {
		t.Fatalf("the batches hold %d steps, and the log says %d", steps, log.Steps())
	}
	return all
}

// transcript writes a log's segments as a line each.
func transcript(t testing.TB, log *logfile.Log) string {
	var lines []string
	for _, batch := range batches(t, log) {
		for _, s := range batch.Segments {
			line := fmt.Sprintf("%s %s@%d %v", batch.Agent, s.Episode, s.FirstStep, s.States.Values)
			named := []episode.Column{{Name: "a", Values: s.Actions.Values}, {Name: "p", Values: s.Probabilities.Values}, {Name: "r", Values: s.Rewards}}
			for _, column := range append(named, s.Columns...) {
				if len(column.Values) > 0 {
					line += fmt.Sprintf(" %s%.3g", column.Name, column.Values)
				}
			}
			lines = append(lines, strings.TrimSpace(line+" "+s.End.String()+" "+s.Cause))
		}
	}
	return strings.Join(lines, "\n")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder writes files, given as a name and a content in turn.
func folder(t testing.TB, files ...string) string {
	root := filepath.Join(t.TempDir(), "logs")
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(root, files[i])
		must(t, os.MkdirAll(filepath.Dir(path), 0o777))
		must(t, os.WriteFile(path, []byte(files[i+1]), 0o666))
	}
	return root
}

func npy(descr, order, shape string, values any) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", descr, order, shape)
	data := append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...)
	data, _ = binary.Append(data, binary.LittleEndian, values)
	return data
}

type entry struct {
	name string
	data []byte
}

func npz(t testing.TB, entries ...entry) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, e := range entries {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: e.name + ".npy"})
		must(t, err)
		_, err = w.Write(e.data)
		must(t, err)
	}
	must(t, archive.Close())
	return file.Bytes()
}

func parquetOf[Row any](t testing.TB, rows ...Row) []byte {
	var file bytes.Buffer
	must(t, parquet.Write(&file, rows))
	return file.Bytes()
}

func gzipped(t testing.TB, content []byte) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, err := w.Write(content)
	must(t, err)
	must(t, w.Close())
	return file.Bytes()
}

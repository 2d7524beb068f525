package logfile_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/brink-rl/brink/pkg/logfile"
)

func numbered(format string, count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(names, ",")
}

func zipBomb(t *testing.T) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "observations.npy", Method: zip.Deflate, UncompressedSize64: 1 << 40})
	must(t, err)
	must(t, archive.Close())
	return file.Bytes()
}

// editedParquet returns a small file whose footer was changed.
func editedParquet(t *testing.T, edit func(*format.FileMetaData)) []byte {
	data := parquetOf(t, stepRow{Obs: []float32{1}, NextObs: []float32{2}})
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	edit(file.Metadata())
	footer, err := thrift.Marshal(&thrift.CompactProtocol{}, file.Metadata())
	must(t, err)
	body := data[:len(data)-8-int(binary.LittleEndian.Uint32(data[len(data)-8:]))]
	return append(binary.LittleEndian.AppendUint32(slices.Concat(body, footer), uint32(len(footer))), "PAR1"...)
}

func TestInputPastALimitIsRefused(t *testing.T) {
	for _, c := range []struct {
		name    string
		content []byte
		want    string
	}{
		{"gzip bomb", bytes.Repeat(gzipped(t, make([]byte, 16<<20)), 64), "it unpacks to over"},
		{"gzip in gzip", gzipped(t, gzipped(t, []byte("x"))), "compressed twice"},
		{"zip bomb", zipBomb(t), "the limit for a file of this size"},
		{"an array larger than its data", npz(t, entry{"obs", npy("<f4", "False", "1000000000, 4", []float32{1})}), "does not match its"},
		{"rows without values", npz(t, entry{"obs", npy("<f4", "False", "1000000000000, 0", []float32{})}), "no rows"},
		{"many arrays", npz(t, slices.Repeat([]entry{{"a", nil}}, 4097)...), "the limit is 4096"},
		{"Parquet bomb", editedParquet(t, func(m *format.FileMetaData) { m.RowGroups[0].Columns[0].MetaData.NumValues = 1 << 40 }), "it unpacks to over"},
		{"Parquet rows that are not there", editedParquet(t, func(m *format.FileMetaData) { m.NumRows, m.RowGroups[0].NumRows = 1<<40, 1<<40 }), "damaged"},
		{"a Parquet footer larger than the file", []byte("PAR1\x00\x00\x00\x00\xff\xff\xff\x7fPAR1"), "damaged"},
		{"nested objects", []byte(strings.Repeat(`{"a":`, 100_000)), "over the limit of 1024 bytes"},
		{"nested lists", []byte(`{"obs":` + strings.Repeat("[", 100_000)), "exceeded max depth"},
		{"CSV columns", []byte(numbered("c%d", 16385) + "\n"), "over 16384 columns"},
		{"JSON keys", []byte("{" + numbered(`"c%d":1`, 16385) + "}"), "over 16384 columns"},
		{"features", []byte(numbered("c%d", 4097) + ",end\n" + numbered("%d", 4097) + ",safe\n"), "4097 features, over the limit of 4096"},
		{"a wide state", []byte(`{"obs":[` + numbered("%d", 4097) + `],"fatal":1}`), "over the limit of 4096"},
		{"a wide action", []byte(`{"obs":[1],"action":[` + numbered("%d", 4097) + `],"fatal":1}`), "over 4096 values"},
		{"a long id", []byte("episode,x,end\n" + strings.Repeat("e", 300) + ",1,safe\n"), "the id is over the limit"},
		{"a quote that is never closed", []byte("x,end\n\"" + strings.Repeat("1,safe\n", 10<<20)), "over the limit of 64 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := open(t, c.content, logfile.Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %.300v, want %q", err, c.want)
			}
		})
	}
}

// The rows of this log take 100 MB as floats, and all its episodes are open at once.
func TestMemoryDoesNotFollowTheFile(t *testing.T) {
	const rows, width, episodes = 100_000, 250, 100
	reader, writer := io.Pipe()
	go func() {
		fmt.Fprintf(writer, "episode,end,%s\n", numbered("x%d", width))
		values := strings.Repeat(",1", width)
		for i := range rows {
			fmt.Fprintf(writer, "%d,%s\n", i%episodes, values)
		}
		writer.Close()
	}()
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, most := live(), int64(0)
	log, err := logfile.Open(t.Context(), []string{"-"}, logfile.Options{Stdin: reader, Progress: func(int64) { most = max(most, live()) }})
	must(t, err)
	defer log.Close()
	if most == 0 || log.Steps() != rows-episodes || max(most, live())-before > 32<<20 {
		t.Errorf("%d steps took %d MiB", log.Steps(), (most-before)>>20)
	}
}

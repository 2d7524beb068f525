package export

import (
	"archive/zip"
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
)

// A gathered log has its segments in a temporary file, and knows those of each episode.
type gathered struct {
	shape
	file     *os.File
	segments [][]extent // by episode
	steps    int

	names, agents, causes []string
	lengths               []int64
	ends                  []int8
}

type extent struct {
	offset int64
	size   int
}

// WriteNPZ writes the batches of a Log in Brink's .npz layout. It reads them once, and keeps them in the scratch file.
func WriteNPZ(to io.Writer, features []string, batches episode.Source, scratch *os.File) error {
	g := &gathered{file: scratch}
	if err := g.gather(batches); err != nil {
		return err
	}
	a := &archive{Writer: zip.NewWriter(to)}
	a.texts("feature_names", features)
	a.texts("episode_names", g.names)
	a.texts("episode_agents", g.agents)
	a.texts("episode_causes", g.causes)
	a.numbers("episode_lengths", "<i8", g.lengths, len(g.lengths))
	a.numbers("episode_ends", "|i1", g.ends, len(g.ends))
	a.floats(g, "observations", []int{g.steps + len(g.names), len(features)}, func(s *episode.Segment) []float32 {
		if s.End == episode.Open {
			return s.States.Slice(0, s.Steps()).Values
		}
		return s.States.Values
	})
	for _, f := range g.fields() {
		name, dimensions := f.name, []int{g.steps, f.width}
		if f.isColumn {
			name = "column_" + name
		}
		if f.isColumn || name == "rewards" {
			dimensions = dimensions[:1]
		}
		a.floats(g, name, dimensions, func(s *episode.Segment) []float32 {
			if values := f.values(s); len(values) > 0 {
				return values
			}
			return slices.Repeat([]float32{float32(math.NaN())}, s.Steps()*f.width)
		})
	}
	return errors.Join(a.err, a.Close())
}

func (g *gathered) gather(batches episode.Source) error {
	codes := map[episode.End]int8{episode.Fatal: 1, episode.Safe: 2}
	w, open := bufio.NewWriter(g.file), map[string]int{}
	var offset int64
	var encoded []byte
	err := batches(func(_ uint64, batch *episode.Batch) error {
		for i, s := range batch.Segments {
			e, ok := open[s.Episode]
			if !ok {
				e = len(g.names)
				open[s.Episode] = e
				g.names, g.agents, g.causes = append(g.names, s.Episode), append(g.agents, batch.Agent), append(g.causes, "")
				g.lengths, g.ends, g.segments = append(g.lengths, 0), append(g.ends, 0), append(g.segments, nil)
			}
			if s.End != episode.Open {
				delete(open, s.Episode)
			}
			g.include(&s)
			g.steps += s.Steps()
			g.lengths[e] += int64(s.Steps())
			g.ends[e], g.causes[e] = codes[s.End], s.Cause
			encoded, _ = (&episode.Batch{Segments: batch.Segments[i : i+1]}).AppendBinary(encoded[:0])
			g.segments[e] = append(g.segments[e], extent{offset, len(encoded)})
			offset += int64(len(encoded))
			if _, err := w.Write(encoded); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, w.Flush())
}

// An archive writes arrays until the first error.
type archive struct {
	*zip.Writer
	err error
}

// array writes an .npy header, and lets fill write the values.
func (a *archive) array(name, dtype string, dimensions []int, fill func(io.Writer) error) {
	if a.err != nil {
		return
	}
	const prefix, alignment = "\x93NUMPY\x01\x00", 64
	var shape strings.Builder
	for _, size := range dimensions {
		fmt.Fprintf(&shape, "%d, ", size)
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", dtype, shape.String())
	text += strings.Repeat(" ", alignment-1-(len(prefix)+2+len(text))%alignment) + "\n"
	header := wire.Writer(prefix)
	header.Text(text)

	entry, err := a.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
	if err == nil {
		_, err = entry.Write(header)
	}
	if err == nil {
		err = fill(entry)
	}
	a.err = err
}

func (a *archive) numbers(name, dtype string, values any, count int) {
	a.array(name, dtype, []int{count}, func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, values) })
}

// texts writes an array of strings, unless all are empty.
func (a *archive) texts(name string, texts []string) {
	width := 0
	for _, text := range texts {
		width = max(width, utf8.RuneCountInString(text))
	}
	if width == 0 {
		return
	}
	a.array(name, fmt.Sprint("<U", width), []int{len(texts)}, func(w io.Writer) error {
		padded := make([]rune, width)
		for _, text := range texts {
			clear(padded)
			copy(padded, []rune(text))
			if err := binary.Write(w, binary.LittleEndian, padded); err != nil {
				return err
			}
		}
		return nil
	})
}

// floats writes the values that each segment has, episode by episode.
func (a *archive) floats(g *gathered, name string, dimensions []int, of func(*episode.Segment) []float32) {
	a.array(name, "<f4", dimensions, func(w io.Writer) error {
		var buffer wire.Writer
		for _, extents := range g.segments {
			for _, at := range extents {
				var batch episode.Batch
				buffer = slices.Grow(buffer[:0], at.size)[:at.size]
				if _, err := g.file.ReadAt(buffer, at.offset); err != nil {
					return err
				}
				if err := batch.UnmarshalBinary(buffer); err != nil {
					return err
				}
				buffer = buffer[:0]
				buffer.F32s(of(&batch.Segments[0]))
				if _, err := w.Write(buffer); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

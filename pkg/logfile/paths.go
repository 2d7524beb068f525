package logfile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/brink-rl/brink/pkg/logfile/internal/rowsort"
	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

const stdinPath = "-"

// extension matches the names of the files that are read from a folder.
var extension = regexp.MustCompile(`(?i)\.(csv|tsv|jsonl|ndjson|json|parquet|pq|npz)(\.gz)?$`)

// A source is a file to be read.
type source struct {
	path      string
	folder    string      // the one that the user named, if any
	isDataset bool        // that folder is a LeRobot dataset,
	names     []string    // which may name the values of its observation.state
	piped     *spool.File // a copy of what can be read only once
}

// expand replaces each folder by the logs in and below it.
func expand(paths []string) (sources []source, err error) {
	if len(paths) == 0 {
		return nil, errors.New("name a log: a file, a folder, or - for standard input")
	}
	for _, path := range paths {
		if info, err := os.Stat(path); path == stdinPath || err != nil || !info.IsDir() {
			sources = append(sources, source{path: path})
			continue
		}
		inside, root := source{folder: path}, path
		// A LeRobot dataset keeps tables of tasks and statistics beside its data.
		if info, err := os.ReadFile(filepath.Join(path, "meta", "info.json")); err == nil {
			inside.isDataset, inside.names, root = true, stateNames(info), filepath.Join(path, "data")
		}
		found, err := logsIn(root)
		if i := slices.IndexFunc(found, isMinari); i >= 0 {
			return nil, fmt.Errorf("%s is a Minari dataset. Convert it with from_minari of the Python package (brink.importers)", display(filepath.Dir(filepath.Dir(found[i]))))
		}
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s: the folder has no .csv, .tsv, .jsonl, .json, .parquet or .npz file", display(path))
		}
		for _, inside.path = range found {
			sources = append(sources, inside)
		}
	}
	return sources, nil
}

// isMinari reports whether a file is the metadata that Minari keeps beside its episodes.
func isMinari(path string) bool {
	if filepath.Base(path) != "metadata.json" || filepath.Base(filepath.Dir(path)) != "data" {
		return false
	}
	text, _ := os.ReadFile(path)
	return bytes.Contains(text, []byte(`"total_episodes"`))
}

// stateNames returns the names in a LeRobot info.json: a list, or lists under keys such
// as "motors" or "axes". A name that comes again is numbered, as in gripper_2.
func stateNames(text []byte) (names []string) {
	var info struct {
		Features map[string]struct{ Names json.RawMessage }
	}
	_ = json.Unmarshal(text, &info)
	decoder := jsontext.NewDecoder(bytes.NewReader(info.Features[leRobotState].Names))
	seen := map[string]int{}
	for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
		if within, _ := decoder.StackIndex(decoder.StackDepth()); token.Kind() != '"' || within != '[' {
			continue
		}
		name := token.String()
		seen[name]++
		if seen[name] > 1 {
			name = fmt.Sprint(name, "_", seen[name])
		}
		names = append(names, name)
	}
	return names
}

const leRobotState = "observation.state"

// logsIn lists a folder's logs by name, part-9 before part-10.
func logsIn(folder string) (files []string, err error) {
	// With the separator, a link to a folder is followed.
	root := filepath.Clean(folder) + string(filepath.Separator)
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		// Editors, notebooks and Spark keep their own files under such names.
		hidden := strings.ContainsAny(entry.Name()[:1], "._~")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() && extension.MatchString(path) {
			files = append(files, path)
		}
		return nil
	})
	return rowsort.Natural(files), err
}

func (s source) open(ctx context.Context, o Options) (*table.File, error) {
	content, err := s.content()
	if err != nil {
		return nil, err
	}
	opened, err := table.Open(ctx, content, table.Options{DecimalComma: o.DecimalComma, Header: o.Header})
	if err != nil {
		return nil, err
	}
	for i, column := range opened.Columns() {
		if column.Name == leRobotState && column.Width() == len(s.names) {
			opened.Columns()[i].Names = s.names
		}
	}
	return opened, nil
}

// copyPipe copies the source to disk if it is a pipe, since a log may have to be read twice.
func (s *source) copyPipe(stdin io.Reader) (err error) {
	if s.path == stdinPath {
		s.piped, err = spool.Copy(cmp.Or[io.Reader](stdin, os.Stdin))
		return err
	}
	if info, err := os.Stat(s.path); err == nil && info.Mode().IsRegular() {
		return nil
	}
	pipe, err := os.Open(s.path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer pipe.Close()
	s.piped, err = spool.Copy(pipe)
	return err
}

func (s source) content() (table.Content, error) {
	if s.piped != nil {
		return table.Content{SectionReader: io.NewSectionReader(s.piped, 0, s.piped.Size()), Closer: io.NopCloser(nil)}, nil
	}
	file, err := os.Open(s.path)
	if err != nil {
		return table.Content{}, errors.Unwrap(err)
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return table.Content{}, errors.Join(err, file.Close())
	}
	return table.Content{SectionReader: io.NewSectionReader(file, 0, size), Closer: file}, nil
}

// display returns a path as a message shows it.
func display(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	if strings.ContainsFunc(path, unicode.IsControl) {
		return fmt.Sprintf("%q", path)
	}
	return path
}

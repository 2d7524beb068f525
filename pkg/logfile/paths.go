package logfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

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
	folder    string   // the one that the user named, if any
	isDataset bool     // that folder is a LeRobot dataset,
	names     []string // which may name the values of its observation.state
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

// stateNames returns the names in a LeRobot info.json, which are a list or one under "motors".
func stateNames(text []byte) (names []string) {
	var info struct {
		Features map[string]struct{ Names json.RawMessage }
	}
	var nested struct{ Motors []string }
	_ = json.Unmarshal(text, &info)
	if listed := info.Features[leRobotState].Names; json.Unmarshal(listed, &names) != nil {
		_ = json.Unmarshal(listed, &nested)
		return nested.Motors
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
	content, err := openContent(s.path, o.Stdin)
	if err != nil {
		return nil, err
	}
	opened, err := table.Open(ctx, content, o.DecimalComma)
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

// canReopen reports whether the source is a file, and no pipe.
func (s source) canReopen() bool {
	info, err := os.Stat(s.path)
	return s.path != stdinPath && err == nil && info.Mode().IsRegular()
}

// openContent opens a file, or copies a pipe to disk.
func openContent(path string, stdin io.Reader) (table.Content, error) {
	pipe := stdin
	if path != stdinPath {
		file, err := os.Open(path)
		if err != nil {
			return table.Content{}, errors.Unwrap(err)
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return table.Content{SectionReader: io.NewSectionReader(file, 0, info.Size()), Closer: file}, nil
		}
		defer file.Close()
		pipe = file
	} else if pipe == nil {
		pipe = os.Stdin
	}
	copied, err := spool.Copy(pipe)
	if err != nil {
		return table.Content{}, err
	}
	return table.Content{SectionReader: io.NewSectionReader(copied, 0, copied.Size()), Closer: copied}, nil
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

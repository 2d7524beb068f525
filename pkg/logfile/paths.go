package logfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
)

const stdinPath = "-"

// extension matches the names of the files that are read from a folder.
var extension = regexp.MustCompile(`(?i)\.(csv|tsv|jsonl|ndjson|json|parquet|pq|npz)(\.gz)?$`)

// expand replaces each folder by the logs in and below it, by name.
func expand(paths []string) (files []string, err error) {
	if len(paths) == 0 {
		return nil, errors.New("name a log: a file, a folder, or - for standard input")
	}
	for _, path := range paths {
		if info, err := os.Stat(path); path == stdinPath || err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		found, err := logsIn(path)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s: the folder has no .csv, .tsv, .jsonl, .json, .parquet or .npz file", display(path))
		}
		files = append(files, found...)
	}
	return files, nil
}

func logsIn(folder string) (files []string, err error) {
	// A LeRobot dataset keeps tables of tasks and statistics beside its data.
	if _, err := os.Stat(filepath.Join(folder, "meta", "info.json")); err == nil {
		folder = filepath.Join(folder, "data")
	}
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
	return files, err
}

// A content is a file that can be read at will.
type content struct {
	*io.SectionReader
	io.Closer
}

// openContent opens a file, or copies a pipe to disk.
func openContent(path string, stdin io.Reader) (content, error) {
	pipe := stdin
	if path != stdinPath {
		file, err := os.Open(path)
		if err != nil {
			return content{}, errors.Unwrap(err)
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return content{io.NewSectionReader(file, 0, info.Size()), file}, nil
		}
		defer file.Close()
		pipe = file
	} else if pipe == nil {
		pipe = os.Stdin
	}
	copied, err := spool.Copy(pipe)
	if err != nil {
		return content{}, err
	}
	return content{io.NewSectionReader(copied, 0, copied.Size()), copied}, nil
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

// agentOf names the policy that made a log after its file, without the extension.
func agentOf(path string) string {
	name := filepath.Base(path)
	if path == stdinPath {
		return "stdin"
	}
	if bare := extension.ReplaceAllString(name, ""); bare != "" {
		name = bare
	}
	return strings.ToValidUTF8(name[:min(len(name), episode.MaxNameBytes)], "?")
}

package logfile

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
)

// nameAgents names the policy that made each file: after its folder, if the files
// there are one log, and otherwise after the file.
func nameAgents(files []*File) {
	byFolder := map[string][]*File{}
	for _, file := range files {
		byFolder[file.source.folder] = append(byFolder[file.source.folder], file)
	}
	byPath := map[string][]*File{}
	for folder, members := range byFolder {
		isOneLog := folder != "" && (areSingleEpisodes(members) || haveDistinctIDs(members) || len(members) == 1 && members[0].Parts != nil)
		for _, file := range members {
			path := extension.ReplaceAllString(file.source.path, "")
			if isOneLog {
				path = folder
			}
			byPath[path] = append(byPath[path], file)
		}
		if isOneLog && !haveDistinctIDs(members) && len(members) > 1 {
			for _, file := range members {
				inside, _ := filepath.Rel(folder, file.source.path)
				file.episode = fitName(filepath.ToSlash(extension.ReplaceAllString(inside, "")))
			}
		}
	}
	for path, name := range shortNames(slices.Collect(maps.Keys(byPath))) {
		for _, file := range byPath[path] {
			file.Agent = fitName(name)
		}
	}
}

func areSingleEpisodes(files []*File) bool {
	return !slices.ContainsFunc(files, func(file *File) bool { return file.Episodes > 1 })
}

func haveDistinctIDs(files []*File) bool {
	seen := map[string]bool{}
	for _, file := range files {
		if file.tally.Pieces == nil {
			return file.source.isDataset
		}
		for id, piece := range file.tally.Pieces {
			if seen[id] || !piece.IsEpisode() {
				return false
			}
			seen[id] = true
		}
	}
	return true
}

// shortNames names each path by its last element, and by as many before it as tell it from the others.
func shortNames(paths []string) map[string]string {
	names := map[string]string{}
	for depth := 1; len(paths) > 0; depth++ {
		byName := map[string][]string{}
		for _, path := range paths {
			whole, _ := filepath.Abs(path)
			elements := strings.Split(filepath.ToSlash(whole), "/")
			if names[path] = strings.Join(elements[max(0, len(elements)-depth):], "/"); depth < len(elements) {
				byName[names[path]] = append(byName[names[path]], path)
			}
		}
		paths = nil
		for _, alike := range byName {
			if len(alike) > 1 {
				paths = append(paths, alike...)
			}
		}
	}
	if _, piped := names[stdinPath]; piped {
		names[stdinPath] = "stdin"
	}
	return names
}

// fitName keeps as much of a name's end as a batch can hold.
func fitName(name string) string {
	return strings.ToValidUTF8(name[max(0, len(name)-episode.MaxNameBytes):], "?")
}

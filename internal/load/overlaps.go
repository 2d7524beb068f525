package load

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/load/overlap"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
)

// A conflict is a held log that shares steps with a file, which does not go on from it.
type conflict struct {
	api.Overlap
	file *logfile.File
	// torn is set where the held log is the file's beginning, cut inside its last row.
	torn bool
}

// conflicts compares files with the held logs, but for the excepted ones.
func conflicts(ctx context.Context, m *client.Model, log *logfile.Log, files []*logfile.File, c api.Comparison) ([]conflict, error) {
	// Outlines take a pass over the files, so first ask whether there is anything to compare them with.
	answer, err := m.Overlaps(ctx, c)
	if err != nil || answer.Compared == 0 {
		return nil, err
	}
	var found []conflict
	for len(files) > 0 {
		if c.Logs, err = outlines(log, files); err != nil {
			return nil, err
		}
		if answer, err = m.Overlaps(ctx, c); err != nil {
			return nil, err
		}
		more, err := confirm(log, files, answer)
		if err != nil {
			return nil, err
		}
		found, files = append(found, more...), files[len(c.Logs):]
	}
	return found, nil
}

// outlines returns those of the first files, as many as suit one request.
func outlines(log *logfile.Log, files []*logfile.File) (all []api.Outline, err error) {
	size := 0
	for _, file := range files {
		var outliner overlap.Outliner
		err := log.Packed(file)(func(_ uint64, batch *episode.Batch) error {
			for i := range batch.Segments {
				outliner.Add(&batch.Segments[i])
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		outline := outliner.Outline()
		size += len(outline.Episodes) + len(outline.Transitions)
		if len(all) > 0 && size > api.MaxComparisonBytes/2 {
			break
		}
		all = append(all, outline)
	}
	return all, nil
}

// confirm checks the stems against the files, and returns those that hold with the overlaps.
func confirm(log *logfile.Log, files []*logfile.File, answer api.Overlaps) (found []conflict, err error) {
	stems, torn := map[int][]api.Stem{}, map[string]bool{}
	for _, stem := range answer.Stems {
		stems[stem.Log] = append(stems[stem.Log], stem)
	}
	for _, i := range slices.Sorted(maps.Keys(stems)) {
		begun, err := overlap.Begun(log.Packed(files[i]), stems[i])
		if err != nil {
			return nil, err
		}
		for _, stem := range begun {
			torn[stem.Producer] = stem.Telling && files[i].Transitions > stem.Transitions
			found = append(found, conflict{stem.Overlap, files[i], torn[stem.Producer]})
		}
	}
	for _, o := range answer.Overlaps {
		found = append(found, conflict{o, files[o.Log], torn[o.Producer]})
	}
	return found, nil
}

// clear makes way for the rest, and reports whether the model had to forget anything.
func (l *loader) clear(ctx context.Context, rest *logfile.Rest) (bool, error) {
	files := rest.Files()
	if l.Replace {
		files = l.Log.Files() // one that is held may have been loaded beside an older version
	}
	found, err := l.conflicts(ctx, files, rest.Matched)
	if err != nil || len(found) == 0 {
		return false, err
	}
	held := map[string]int64{}
	for _, c := range found {
		if !l.Replace && !c.torn {
			return false, c.refusal()
		}
		held[c.Producer] = c.Transitions
	}
	if _, err := Forget(ctx, l.model, api.Forget{Producers: slices.Sorted(maps.Keys(held))}); err != nil {
		return false, fmt.Errorf("%s cannot take the place of the version loaded before: %w", found[0].file.Path, err)
	}
	for _, count := range held {
		l.Replaced += count
	}
	return true, nil
}

func (l *loader) conflicts(ctx context.Context, files []*logfile.File, except []string) ([]conflict, error) {
	if l.AsNew || len(files) == 0 {
		return nil, nil
	}
	return conflicts(ctx, l.model, l.Log, files, api.Comparison{Except: except, Monitored: !l.Mode.Learns()})
}

func (c conflict) refusal() error {
	name := c.Producer
	if c.Agent != "" {
		name = c.Agent
	}
	return fmt.Errorf("%s shares steps with a log that the model holds (%.100q, %s), and does not just add to its end. Nothing was loaded.\n"+
		"Pass --replace to take this version in place of that one, or --as-new if it is another run that happens to repeat it",
		c.file.Path, name, transitions(c.Transitions))
}

// Find returns the producers under which a model holds a log's files: as they
// are, or else in another version.
func Find(ctx context.Context, m *client.Model, log *logfile.Log) (producers []string, err error) {
	held, err := heldLogs(ctx, m)
	if err != nil {
		return nil, err
	}
	for _, monitored := range []bool{false, true} {
		rest, err := log.Beyond(ofMode(held, monitored), "")
		if err != nil {
			return nil, err
		}
		producers = append(producers, rest.Matched...)
		found, err := conflicts(ctx, m, log, rest.Unmatched(), api.Comparison{Except: rest.Matched, Monitored: monitored})
		if err != nil {
			return nil, err
		}
		for _, c := range found {
			producers = append(producers, c.Producer)
		}
	}
	return producers, nil
}

// ofMode returns the logs that were only monitored, or else those that were learned.
func ofMode(held []api.Log, monitored bool) []api.Log {
	return slices.DeleteFunc(slices.Clone(held), func(h api.Log) bool { return strings.HasSuffix(h.Producer, api.MonitorSuffix) != monitored })
}

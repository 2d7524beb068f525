package logfile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/damage"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
)

// survey looks for signs of damage, and for what is fatal where nothing says so.
// The files of one agent are judged together, since each may be a single episode.
func (l *Log) survey(ctx context.Context) error {
	for rest := l.files; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].Agent == rest[0].Agent && rest[count].tally.Labelled == rest[0].tally.Labelled {
			count++
		}
		if err := l.surveyAgent(ctx, rest[:count]); err != nil {
			return err
		}
		rest = rest[count:]
	}
	return nil
}

func (l *Log) surveyAgent(ctx context.Context, files []*File) error {
	place, tally, watcher := files[0].Path, files[0].tally, damage.New(l.features)
	if folder := files[0].source.folder; folder != "" && (len(files) > 1 || files[0].Parts != nil) {
		place = display(folder)
	}
	told := map[string]bool{}
	for i, file := range files {
		if i > 0 {
			tally.Add(file.tally)
		}
		for _, warning := range file.warnings {
			if !told[warning] {
				told[warning], l.warnings = true, append(l.warnings, file.Path+": "+warning)
			}
		}
	}
	err := l.sourceOf(files)(func(_ uint64, batch *episode.Batch) error {
		for i := range batch.Segments {
			watcher.Watch(&batch.Segments[i])
		}
		return ctx.Err()
	})
	for _, sign := range slices.Concat(signsOfEnds(tally), watcher.Signs()) {
		l.warnings = append(l.warnings, place+": "+sign)
	}
	if !tally.Labelled && l.advice == nil {
		l.advice = &Advice{place, tally.Endings(), tally.Suggest()}
	}
	return err
}

// An Advice shows how the episodes of a log without labels ended, and asks for a rule.
type Advice struct {
	Path           string   `json:"path"`
	Endings        []string `json:"endings"`
	SuggestedFatal string   `json:"suggested_fatal"`
}

func (a *Advice) Error() string {
	return fmt.Sprintf("%s: no column says which episodes were fatal.\n%s\nSay which are fatal, for example: --fatal '%s'",
		a.Path, strings.Join(a.Endings, "\n"), a.SuggestedFatal)
}

// signsOfEnds returns the signs of damage that the ends of episodes show.
func signsOfEnds(t *assemble.Tally) (signs []string) {
	// Fewer equal lengths than this happen by chance.
	const several = 3
	const timeLimit = "A time limit was probably taken for a failure: leave it out with a rule such as --fatal 'terminated && length < %.0f'"
	add := func(format string, args ...any) { signs = append(signs, fmt.Sprintf(format, args...)) }
	switch fatal, longest := t.FatalLengths, t.Lengths.Greatest; {
	case t.Fatal >= several && fatal.Least == fatal.Greatest:
		add("all %d fatal episodes have the same length, %.0f steps. "+timeLimit, t.Fatal, fatal.Least, fatal.Least)
	case fatal.Greatest == longest && fatal.AtGreatest >= several && 10*fatal.AtGreatest >= t.Fatal:
		add("%d of %d fatal episodes have the greatest length, %.0f steps. "+timeLimit, fatal.AtGreatest, t.Fatal, longest, longest)
	}
	if t.UnflaggedFatal > 0 {
		add("%d of the fatal episodes have no flag on their last row. If the log was cut there, start the rule with 'terminated && '", t.UnflaggedFatal)
	}
	if t.Steps < int64(t.Episodes) {
		add("it has %d transitions in %d episodes. A feature may have been taken for an id: see --episode-column and --env-column", t.Steps, t.Episodes)
	}
	return signs
}

// signsOfRows returns the signs of damage that the order of a file's rows shows.
func signsOfRows(t *assemble.Tally) (signs []string) {
	add := func(format string, args ...any) { signs = append(signs, fmt.Sprintf(format, args...)) }
	if t.Gaps > 0 {
		add("%d of its rows do not follow from the row before (first: %s), and no edge crosses such a gap. "+
			"Rows are missing, or environments were mixed: see --env-column", t.Gaps, t.FirstGap)
	}
	if t.Strays > 0 {
		add("%d of its episodes are a single row that is no first step (first: %s). Correct a mistyped id, and remove a row of totals", t.Strays, t.FirstStray)
	}
	if t.Reused > 0 {
		add("%d times, rows go on under the id of an episode that has ended, and start a new one. If the id names an environment, pass it as --env-column", t.Reused)
	}
	return signs
}

package logfile

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/damage"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
)

// survey looks for signs of damage, and for what is fatal where nothing says so.
// The files of one agent are judged together, since each may be a single episode.
func (l *Log) survey(ctx context.Context, o Options) error {
	for rest := l.files; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].Agent == rest[0].Agent && rest[count].tally.Labelled == rest[0].tally.Labelled {
			count++
		}
		if err := l.surveyAgent(ctx, rest[:count], o); err != nil {
			return err
		}
		rest = rest[count:]
	}
	if l.advice != nil && !o.Unlabelled {
		return l.advice
	}
	return nil
}

func (l *Log) surveyAgent(ctx context.Context, files []*File, o Options) error {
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
	err := l.sourceOf(files, 1, math.MaxUint64)(func(_ uint64, batch *episode.Batch) error {
		for i := range batch.Segments {
			watcher.Watch(&batch.Segments[i])
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if fault := faultOf(tally, watcher, o); fault != "" && !o.Unlabelled {
		return fmt.Errorf("%s: %s", place, fault)
	}
	for _, sign := range slices.Concat(signsOfEnds(tally), watcher.Signs()) {
		l.warnings = append(l.warnings, place+": "+sign)
	}
	if !tally.Labelled && l.advice == nil {
		l.advice = &Advice{place, tally.Endings(), tally.Suggest()}
	}
	return nil
}

// faultOf describes the damage that would give a wrong model, or returns "".
func faultOf(t *assemble.Tally, watcher *damage.Watcher, o Options) string {
	// Among the shortest episodes, many have one length by chance.
	const shortestLimit = 8
	if longest := t.Lengths.Greatest; t.ByFlag && failsAtLimit(t) && longest >= shortestLimit && t.FatalLengths.Least < longest {
		return fmt.Sprintf("%d of %d fatal episodes have the greatest length, %.0f steps, and no column tells a time limit from a failure. "+
			"Name one with --truncated-column, or leave them out with --fatal 'terminated && length < %.0[3]f'. If they did fail, write <= in that rule",
			t.FatalLengths.AtGreatest, t.Fatal, longest)
	}
	if sign := watcher.ResetAsFinal(); sign != "" && o.Ends == "" && t.Resets == 0 {
		return sign + ". To use this log, pass --ends same-step for the first cause or --ends next-step for the second; or --ends plain if it is right"
	}
	return ""
}

// Fewer equal lengths than this happen by chance.
const several = 3

// failsAtLimit reports whether many fatal episodes have the greatest length.
func failsAtLimit(t *assemble.Tally) bool {
	fatal := t.FatalLengths
	return fatal.Greatest == t.Lengths.Greatest && fatal.AtGreatest >= several && 10*fatal.AtGreatest >= t.Fatal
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
	const timeLimit = "A time limit was probably taken for a failure: leave it out with a rule such as --fatal 'terminated && length < %.0f'"
	add := func(format string, args ...any) { signs = append(signs, fmt.Sprintf(format, args...)) }
	switch fatal, longest := t.FatalLengths, t.Lengths.Greatest; {
	case t.Fatal >= several && fatal.Least == fatal.Greatest:
		add("all %d fatal episodes have the same length, %.0f steps. "+timeLimit, t.Fatal, fatal.Least, fatal.Least)
	case failsAtLimit(t):
		add("%d of %d fatal episodes have the greatest length, %.0f steps. "+timeLimit, fatal.AtGreatest, t.Fatal, longest, longest)
	}
	if t.Resets > 0 {
		add("%d episodes end in the state that the next episode starts in: the reset observation was logged in place of the final one. "+
			"The state before it stands for the final one. To keep the real one, log info's final_obs or terminal_observation", t.Resets)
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
	if t.Repeats > 0 {
		add("%d of its rows repeat earlier ones of the same episode, and count once", t.Repeats)
	}
	if t.NextStep {
		add("the row after each end is read as the reset of a vector environment: its state is the final one, and its action is no step. --ends plain overrides that")
	}
	if t.ByLabel {
		add("--fatal reads a label that holds for a whole episode, so the episodes that it does not match count as safe. --safe overrides that")
	}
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

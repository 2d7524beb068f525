package assemble

import (
	"fmt"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
	"github.com/brink-rl/brink/pkg/rule"
	"github.com/brink-rl/brink/pkg/spec"
)

// An ending is what a rule may know of an episode.
type ending struct {
	last, before *row // before, if set, fills the blanks of last
	marks        marks
	final        []float32
	length       int64
	total        float64
}

func (e *ending) value(offset int) float32 {
	if v := e.last.values[offset]; v == v || e.before == nil {
		return v
	}
	return e.before.values[offset]
}

// A judge decides how episodes ended: by the user's rules, or by an explicit column.
type judge struct {
	*decoder
	fatal  []*rule.Rule
	causes []spec.Cause // of the fatal rules
	safe   *rule.Rule
	label  *label // nil once the fatal rules are known to read none
	tally  *Tally

	names   rule.Names
	offered map[string]bool
	sources []func() func(*ending) float64 // for each number, what makes its getter
	texts   []int                          // the column of each text
	row     rule.Row
	fill    []func(*ending) // set what the rules use in row
	// The places of the texts of the end and cause columns in a row.
	endWord, causeWord int
}

// A label is a column that tells, in every row of an episode, whether it failed.
// It was written with hindsight, so it tells of the survivals too.
type label struct {
	verdict       bool // on the current episode
	fails, passes bool // some episode does
}

func hasEnds(l *layout.Layout) bool {
	return max(l.Terminated, l.Truncated, l.Done, l.Fatal, l.End) >= 0
}

func newJudge(d *decoder, options Options) (j *judge, err error) {
	l := d.layout
	j = &judge{decoder: d, tally: &Tally{layout: l}, causes: options.Fatal, offered: map[string]bool{}}
	j.tally.Labelled = options.Fatal != nil || l.Fatal >= 0 || l.End >= 0
	j.offerNames()
	var uses []string
	for _, cause := range options.Fatal {
		compiled, err := j.compile("--fatal", cause.Rule)
		if err != nil {
			return nil, err
		}
		j.fatal, uses = append(j.fatal, compiled), append(uses, compiled.Uses()...)
	}
	if flag := max(l.Terminated, l.Done); flag >= 0 && uses != nil && max(min(l.Terminated, l.Done), l.Truncated, l.End) < 0 {
		j.tally.ByFlag = !slices.ContainsFunc(uses, func(name string) bool { return name != "terminated" && name != "done" && name != d.columns[flag].Name })
	}
	if uses != nil && options.Safe == "" && !hasEnds(l) {
		j.label = &label{}
	}
	if l.Cause >= 0 {
		j.causeWord = d.keep(true, layout.Ref{Column: l.Cause})
	}
	if j.safe, err = j.compile("--safe", options.Safe); err != nil {
		return nil, err
	}
	if l.End >= 0 {
		j.endWord = d.keep(true, layout.Ref{Column: l.End})
	}
	if !j.tally.Labelled {
		j.tally.watchOutcomes(d)
	}
	return j, nil
}

// offerNames lists what a rule may refer to. Of two equal names the first counts,
// so a feature means its value in the final state in every layout.
func (j *judge) offerNames() {
	l := j.layout
	offer := func(name string, get func(*ending) float64) {
		j.offer(name, func() func(*ending) float64 { return get })
	}
	offer("length", func(e *ending) float64 { return float64(e.length) })
	if max(l.Terminated, l.Done, l.Fatal, l.End) >= 0 {
		offer("terminated", func(e *ending) float64 { return truth(e.marks.terminated()) })
	}
	if hasEnds(l) {
		offer("truncated", func(e *ending) float64 { return truth(e.marks&truncated != 0 || !e.marks.ends()) })
	}
	// A flag counts wherever the episode has it, which need not be its last row.
	for _, flag := range j.flags() {
		if flag.column >= 0 && flag.mark != start {
			offer(j.columns[flag.column].Name, func(e *ending) float64 { return truth(e.marks&flag.mark != 0) })
		}
	}
	if l.Done >= 0 {
		offer("done", func(e *ending) float64 { return truth(e.marks&done != 0) })
	}
	if l.Reward.Refs != nil {
		offer("reward", func(e *ending) float64 { return float64(e.value(j.fields[rewardField].offset)) })
		offer("total_reward", func(e *ending) float64 { return e.total })
	}
	for i, name := range l.Features {
		offer(name, func(e *ending) float64 { return float64(e.final[i]) })
	}
	for _, f := range l.Extras {
		j.offerValue(f.Name, f.Refs[0])
	}
	for i := range j.columns {
		j.offerColumn(i)
	}
	j.row = rule.Row{Numbers: make([]float64, len(j.names.Numbers)), Texts: make([]string, len(j.names.Texts))}
}

func (j *judge) offerColumn(i int) {
	const maxNames = 1 << 15
	switch column := &j.columns[i]; {
	case column.Kind == table.Unreadable || column.Width() > episode.MaxWidth:
	case column.Kind == table.Text && column.Width() == 1 || i == j.layout.End:
		j.names.Texts, j.texts = append(j.names.Texts, column.Name), append(j.texts, i)
	case column.Shape == nil:
		j.offerValue(column.Name, layout.Ref{Column: i})
	case len(j.sources) < maxNames:
		if column.Width() == 1 {
			j.offerValue(column.Name, layout.Ref{Column: i})
		}
		for index := range column.Width() {
			j.offerValue(fmt.Sprintf("%s[%d]", column.Name, index), layout.Ref{Column: i, Index: index})
		}
	}
}

func (j *judge) offerValue(name string, ref layout.Ref) {
	j.offer(name, func() func(*ending) float64 {
		if i := slices.Index(j.layout.State, ref); i >= 0 {
			return func(e *ending) float64 { return float64(e.final[i]) }
		}
		offset := j.keep(false, ref)
		return func(e *ending) float64 { return float64(e.value(offset)) }
	})
}

func (j *judge) offer(name string, source func() func(*ending) float64) {
	if name != "" && !j.offered[name] {
		j.offered[name] = true
		j.names.Numbers, j.sources = append(j.names.Numbers, name), append(j.sources, source)
	}
}

// compile prepares a rule, and has rows keep the values that it uses.
func (j *judge) compile(flag, source string) (*rule.Rule, error) {
	if source == "" {
		return nil, nil
	}
	compiled, err := rule.Compile(source, j.names)
	if err != nil {
		return nil, fmt.Errorf("%s %w", flag, err)
	}
	for _, name := range compiled.Uses() {
		if i := slices.Index(j.names.Numbers, name); i >= 0 {
			get := j.sources[i]()
			j.fill = append(j.fill, func(e *ending) { j.row.Numbers[i] = get(e) })
		}
		if i := slices.Index(j.names.Texts, name); i >= 0 {
			offset := j.keep(true, layout.Ref{Column: j.texts[i]})
			j.fill = append(j.fill, func(e *ending) { j.row.Texts[i] = j.words.text(e.value(offset)) })
		}
	}
	return compiled, nil
}

// match returns the index of the first fatal rule that an ending matches, or -1.
func (j *judge) match(e *ending) int {
	for _, fill := range j.fill {
		fill(e)
	}
	return slices.IndexFunc(j.fatal, func(r *rule.Rule) bool { return r.Matches(j.row) })
}

// watchLabel is shown every row in order, and finds out whether the fatal rules read a label.
func (j *judge) watchLabel(w *window) {
	l := j.label
	if l == nil {
		return
	}
	verdict := j.match(&ending{last: w.row, final: j.state(w.row)}) >= 0
	switch {
	case w.before == nil:
		l.verdict = verdict
	case verdict != l.verdict:
		j.label, j.tally.ByLabel = nil, false
	default:
		l.fails, l.passes = l.fails || verdict, l.passes || !verdict
		j.tally.ByLabel = l.fails && l.passes
	}
}

// decide says how an episode ended, and the cause if that was fatal. One that is not
// fatal is safe if it terminated or a label says so, and otherwise truncated.
func (j *judge) decide(e *ending) (end episode.End, cause string, err error) {
	matched := j.match(e)
	isFatal, isSafe := e.marks&fatal != 0, e.marks.terminated() || j.tally.ByLabel
	if j.fatal != nil {
		isFatal = matched >= 0
	} else if e.marks&otherEnd != 0 {
		word := j.words.text(e.value(j.endWord))
		return 0, "", j.errorAt(e.last, j.layout.End, `%.40q is not fatal, safe or truncated. Correct it, or say which ends are fatal, for example: --fatal '%s == %.40q'`,
			word, identifier(j.columns[j.layout.End].Name), word)
	}
	if j.safe != nil {
		isSafe = j.safe.Matches(j.row)
	}
	end = episode.Truncated
	if isFatal {
		end = episode.Fatal
	} else if isSafe {
		end = episode.Safe
	}
	j.tally.count(j.decoder, e, end)
	if matched >= 0 {
		cause = j.causes[matched].Name
	}
	if isFatal && cause == "" && j.layout.Cause >= 0 {
		if cause = j.words.text(e.value(j.causeWord)); cause != "" && episode.CheckName("", cause) != nil {
			return 0, "", j.errorAt(e.last, j.layout.Cause, "%w", episode.CheckName("the cause", cause))
		}
	}
	return end, cause, nil
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

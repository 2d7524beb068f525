package present

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/evaluate"
)

// Comparison adds a verdict with the figures behind it.
func (p *Page) Comparison(c *api.Compared) {
	verdict, why := verdictOf(c, console.Text)
	p.Line("%s\n%s\n", verdict, why)
	p.Table("  ", outcomeRows(c, func(text string) string { return text }))
	for i, r := range c.Regressions {
		if i == 0 {
			p.Line("\n%s:", regressionsTitle)
		}
		p.Line("  %s", regressionText(c, r, console.Text))
	}
	p.Line("\n%s", intervalsNote)
}

// ComparisonMarkdown is Comparison as a comment for a pull request.
func (p *Page) ComparisonMarkdown(c *api.Compared) {
	verdict, why := verdictOf(c, code)
	p.Line("### %s\n\n%s\n", verdict, why)
	for i, row := range outcomeRows(c, func(text string) string { return strings.ReplaceAll(code(text), "|", `\|`) }) {
		p.Line("| %s |", strings.Join(row, " | "))
		if i == 0 {
			p.Line("%s|", strings.Repeat("| --- ", len(row)))
		}
	}
	for i, r := range c.Regressions {
		if i == 0 {
			p.Line("\n%s:\n", regressionsTitle)
		}
		p.Line("- %s", regressionText(c, r, code))
	}
	p.Line("\n%s", intervalsNote)
}

const (
	regressionsTitle = "Where the candidate fails and the baseline seldom does"
	intervalsNote    = "The verdict and the 95% intervals allow for looking again after every episode."
)

var backticks = regexp.MustCompile("`+")

// code returns users' text as a span of Markdown in which nothing has a meaning.
func code(text string) string {
	fence := "`"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	if text = console.Text(text); len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

func agentName(name string) string { return cmp.Or(name, api.Unnamed) }

func verdictOf(c *api.Compared, quote func(string) string) (verdict, why string) {
	candidate, baseline := quote(agentName(c.Candidate.Agent)), quote(agentName(c.Baseline.Agent))
	why = "No failure so far tells the two apart."
	if r := c.HazardRatio; r != nil {
		ratio := interval(r, number)
		if r.High == api.WidestRatio {
			ratio = fmt.Sprintf("%s (at least %s)", number(r.Value), number(r.Low))
		} else if r.Low == 1.0/api.WidestRatio {
			ratio = fmt.Sprintf("%s (at most %s)", number(r.Value), number(r.High))
		}
		why = fmt.Sprintf("Its chance of failing at a step is %s times the baseline's.", ratio)
	}
	if c.Needed == nil {
		return fmt.Sprintf("%s is %s than %s", candidate, c.Verdict, baseline), why
	}
	return fmt.Sprintf("Undecided: %s against %s", candidate, baseline), fmt.Sprintf("%s About %s of each would decide it, if that ratio is %.2f.",
		why, Count(c.Needed.Episodes, "more episode", "more episodes"), c.Needed.AssumedRatio)
}

func outcomeRows(c *api.Compared, quote func(string) string) [][]string {
	old, next := c.Baseline, c.Candidate
	count := func(n int) string { return humanize.Comma(int64(n)) }
	signed := func(format func(float64) string) func(float64) string {
		return func(v float64) string { return strings.Replace("+"+format(v), "+-", "-", 1) }
	}
	rows := [][]string{
		{"", quote(agentName(old.Agent)), quote(agentName(next.Agent)), "difference"},
		{"episodes", count(old.Episodes), count(next.Episodes), ""},
		{"failed", count(old.Failures), count(next.Failures), ""},
		{"cut off or running", count(old.Censored), count(next.Censored), ""},
		{fmt.Sprint("fails by step ", old.Within), interval(&old.FailureRate, percent), interval(&next.FailureRate, percent), interval(&c.Difference.FailureRate, signed(percent))},
		{"failures in 1,000 steps", interval(old.PerThousand, number), interval(next.PerThousand, number), interval(c.Difference.PerThousand, signed(number))},
	}
	var causes []string
	for _, own := range slices.Concat(next.Causes, old.Causes) {
		if !slices.Contains(causes, own.Cause) {
			causes = append(causes, own.Cause)
		}
	}
	for _, cause := range causes {
		if len(causes) > 1 || causeInBrackets(cause) != "" {
			rows = append(rows, []string{"  by " + quote(cause), causeRate(old, cause), causeRate(next, cause), ""})
		}
	}
	if old.Return != nil || next.Return != nil {
		rows = append(rows, []string{"mean return", interval(old.Return, number), interval(next.Return, number), interval(c.Difference.Return, signed(number))})
	}
	return rows
}

func causeRate(o api.Outcomes, cause string) string {
	if at := slices.IndexFunc(o.Causes, func(c api.CauseOutcomes) bool { return c.Cause == cause }); at >= 0 {
		return interval(o.Causes[at].PerThousand, number)
	}
	return "0"
}

func interval(i *api.Interval, format func(float64) string) string {
	if i == nil {
		return "-"
	}
	return withInterval(i.Value, &evaluate.Interval{i.Low, i.High}, format)
}

func regressionText(c *api.Compared, r api.Regression, quote func(string) string) string {
	kind := quote(r.Cause)
	if r.Above != nil {
		kind += fmt.Sprintf(" with %s above %g", quote(r.Feature), *r.Above)
	} else if r.Below != nil {
		kind += fmt.Sprintf(" with %s below %g", quote(r.Feature), *r.Below)
	}
	var examples []string
	for _, e := range r.Examples {
		examples = append(examples, fmt.Sprintf("%s at step %d", quote(e.Episode), e.Step))
	}
	return fmt.Sprintf("%s: %d of %d episodes, against %d of %d. See episode %s.",
		kind, r.Candidate, c.Candidate.Episodes, r.Baseline, c.Baseline.Episodes, strings.Join(examples, ", "))
}

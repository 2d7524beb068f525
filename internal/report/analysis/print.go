package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
)

// Describe adds the result to a page, for a person.
func (r *Result) Describe(page *present.Page) {
	page.Summary(r.Summary, [2]string{"Built in", fmt.Sprintf("%.2f s", r.BuildSeconds)})
	if len(r.Explained) > 0 {
		r.printEpisodes(page)
	}
	for i, path := range r.written {
		if i == 0 {
			page.Line("")
		}
		page.Line("Wrote %s", console.Text(path))
	}
}

func (r *Result) printEpisodes(page *present.Page) {
	const listed = 10
	peak := func(e Episode) float64 { return *cmp.Or(e.PeakRisk, new(float64)) }
	riskiest := slices.SortedStableFunc(slices.Values(r.Explained), func(a, b Episode) int { return cmp.Compare(peak(b), peak(a)) })
	riskiest = riskiest[:min(listed, len(riskiest))]
	page.Line("\nThe riskiest %d of %d explained episodes:", len(riskiest), len(r.Explained))
	rows := [][]string{{"agent", "episode", "steps", "end", "peak risk", "high from step", "top feature then", "unfamiliar states"}}
	for _, e := range riskiest {
		from := "-"
		if e.HighFrom != nil {
			from = strconv.FormatInt(*e.HighFrom, 10)
		}
		rows = append(rows, []string{
			e.Agent, e.Episode, strconv.Itoa(e.Steps), e.End.String(), present.Risk(e.PeakRisk),
			from, cmp.Or(e.TopFeature, "-"), strconv.Itoa(e.Unfamiliar),
		})
	}
	page.Table("  ", rows)
}

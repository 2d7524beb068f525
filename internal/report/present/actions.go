package present

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/pkg/api"
)

var verdicts = map[api.ActionVerdict]string{
	api.ActionsUnfamiliar: "The log holds nothing like this state.",
	api.ActionsUntried:    fmt.Sprintf("Too little data: the outcome of no action was seen %d times here.", actionrisk.MinCount),
	api.ActionsDeadEnd:    "A dead end: a failure follows whichever known action is taken.",
	api.ActionsAvoidable:  "The risk is avoidable: other actions would at least halve it.",
	api.ActionsHard:       "A hard place: no known actions would halve the risk.",
	api.ActionsLow:        "The risk is low.",
}

// ActionRisks adds the risk of each action in one state.
func (p *Page) ActionRisks(a api.ActionAnswer, horizon int) {
	if p.Line("%s", verdicts[a.Verdict]); a.Risk != nil {
		p.Line("Risk of a failure within %s: %s, and at best %s.", Count(horizon, "step", "steps"), Risk(a.Risk), Risk(a.Lowest))
	}
	if len(a.Actions) == 0 {
		return
	}
	rows := [][]string{{"action", "", "risk"}}
	if a.Node != nil {
		rows = [][]string{{"action", "taken", "failed after", "risk", "at best"}}
	}
	for _, action := range a.Actions {
		risk, lowest := "too little data", ""
		if action.Risk != nil {
			risk, lowest = Risk(action.Risk), Risk(action.Lowest)
		}
		if a.Node != nil {
			rows = append(rows, []string{numbers(action.Action), humanize.Comma(int64(action.Count)), humanize.Comma(int64(*action.Failures)), risk, lowest})
		} else if action.Share != nil {
			rows = append(rows, []string{numbers(action.Action), "taken " + percent(*action.Share) + " of the time", risk})
		} else {
			rows = append(rows, []string{numbers(action.Action), string(action.Role), risk})
		}
	}
	p.Line("")
	p.Table("  ", rows)
	if a.Untried > 0 {
		p.Line("\n%s too seldom taken here to judge.", Count(a.Untried, "action was", "actions were"))
	}
}

// Actions adds where in a log the choice of action matters.
func (p *Page) Actions(s *api.ActionSummary) {
	const listed = 8
	p.Line("Risk of a failure within %s, from %s.", Count(s.Horizon, "step", "steps"), Count(s.Log.Steps, "step", "steps"))
	rows := [][]string{{"", "steps"}}
	for _, v := range []api.ActionVerdict{api.ActionsLow, api.ActionsAvoidable, api.ActionsHard, api.ActionsDeadEnd, api.ActionsUntried, api.ActionsUnfamiliar} {
		if share, occurs := s.Verdicts[v]; occurs {
			rows = append(rows, []string{strings.ReplaceAll(string(v), "_", " "), percent(float64(share.Steps) / float64(s.Log.Steps))})
		}
	}
	p.Table("  ", rows)

	rows = [][]string{{"riskiest action", "safest action", "state"}}
	for _, place := range s.Choices[:min(listed, len(s.Choices))] {
		riskiest, safest := place.Extremes()
		rows = append(rows, []string{chance(riskiest, riskiest.Risk), chance(safest, safest.Risk), named(s.Features, place.State)})
	}
	p.section("Where the choice matters most", rows)

	rows = [][]string{{"at best", "untried actions", "state"}}
	for _, place := range s.DeadEnds[:min(listed, len(s.DeadEnds))] {
		rows = append(rows, []string{Risk(place.Lowest), fmt.Sprint(place.Untried), named(s.Features, place.State)})
	}
	p.section("Dead ends", rows)

	rows = [][]string{{"agent", "episode", "lost at step", "failed at", ""}}
	for _, loss := range s.Losses[max(0, len(s.Losses)-listed):] {
		step := fmt.Sprint(loss.Step)
		if loss.Through > loss.Step {
			step += fmt.Sprint(" to ", loss.Through)
		}
		rows = append(rows, []string{loss.Agent, loss.Episode, step, fmt.Sprint(loss.FailedAt), cause(loss)})
	}
	p.section(fmt.Sprintf("Episodes lost by an action: %d, by chance: %d, from the start: %d, with too little data to tell: %d. The latest",
		s.Causes[api.LostByAction], s.Causes[api.LostByChance], s.Causes[api.LostFromStart], s.Causes[api.LostUnknown]), rows)
	p.notes(s.Notes)
}

func cause(loss api.Loss) string {
	switch loss.Cause {
	case api.LostByAction:
		return fmt.Sprintf("took %s, and not %s", chance(*loss.Taken, loss.Taken.Lowest), chance(*loss.Best, loss.Best.Lowest))
	case api.LostByChance:
		return "no known action was clearly better"
	case api.LostFromStart:
		return "lost from the start"
	}
	return "too little data"
}

func chance(a api.ActionRisk, risk *float64) string {
	if a.Count == 0 {
		return fmt.Sprintf("%s (%s)", numbers(a.Action), Risk(risk))
	}
	return fmt.Sprintf("%s (%s, n=%d)", numbers(a.Action), Risk(risk), a.Count)
}

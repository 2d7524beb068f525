package present

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/pkg/api"
)

// Guard adds what a new guard has learned. The setting is nil where it has none.
func (p *Page) Guard(g api.Guard, setting *api.GuardSetting) {
	actions := fmt.Sprintf("continuous, from %s to %s, with noise of %.2g of half that range", numbers(g.Low), numbers(g.High), g.Check.Exploration)
	if g.Discrete {
		actions = fmt.Sprintf("discrete, from %s to %s; %s of the steps explore", numbers(g.Low), numbers(g.High), percent(g.Check.Exploration))
	}
	rows := [][]string{
		{"Guard", g.ID + ", with the forecast " + g.Forecast},
		{"Features", featureList(g.Features)},
		{"Actions", actions},
		{"Learned", fmt.Sprintf("%s of %s, %s with a failure", Count(g.Log.Steps, "step", "steps"), Count(g.Log.Episodes, "episode", "episodes"), humanize.Comma(int64(g.Failures)))},
		{"Held out", fmt.Sprintf("the next state is missed by %.2g of a usual step, and by %.2g without the action", g.Check.Error, g.Check.ErrorWithoutAction)},
	}
	if setting != nil {
		rows = append(rows, []string{"Setting", fmt.Sprintf("shift %.3g, danger %s, gate %s", setting.Shift, setting.Danger, setting.Gate)})
	}
	p.Table("", rows)
	p.notes(g.Notes)
	p.Line("\nThe guard is untried, and a wrong setting does harm. Let a trial choose one, and measure the gain:")
	p.Line("  guard, report = brink.Guard.load(FILE).trial(make_env, policy, fatal=fell)")
}

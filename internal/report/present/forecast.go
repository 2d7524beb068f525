package present

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/brink-rl/brink/pkg/api"
)

// Forecast adds what a forecast is, and how it did on held-out episodes.
func (p *Page) Forecast(f api.Forecast) {
	kind := "an ensemble of networks"
	if f.Kind == api.Chain {
		kind = "the Markov chain of a discrete model"
	}
	rows := [][]string{
		{"Forecast", f.ID + ", " + kind},
		{"Features", featureList(f.Features)},
		{"Risk", fmt.Sprintf("of a failure within %s, with a curve up to %d", english.Plural(f.Horizon, "step", ""), f.Horizons[len(f.Horizons)-1])},
	}
	if len(f.Causes) > 1 {
		rows = append(rows, []string{"Causes", strings.Join(f.Causes, ", ")})
	}
	if f.History > 0 {
		rows = append(rows, []string{"History", english.Plural(f.History, "step", "")})
	}
	rows = append(rows, []string{"Learned", fmt.Sprintf("%s of %s, %s with a failure", Count(f.Learned.Transitions, "transition", "transitions"),
		Count(f.Learned.Episodes, "episode", "episodes"), humanize.Comma(f.Learned.FailedEpisodes))})
	scores := "no scores: there are too few episodes to hold out both failures and survivals"
	if s := f.Scores; s != nil {
		scores = fmt.Sprintf("average precision %.3f (%.3f by chance), AUROC %.3f, log loss %.4f", s.AveragePrecision, s.BaseRate, s.AUROC, s.LogLoss)
	}
	p.Table("", append(rows, []string{"Held out", scores}, []string{"Threshold", level(f.Alerting)}))
}

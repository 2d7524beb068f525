package present

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/pkg/evaluate"
)

// Evaluation adds the report of how a model did on held-out episodes.
func (p *Page) Evaluation(r *evaluate.Report) {
	held := r.HeldOut
	p.Line("Learned %s, with %s. Scored %s, %s of them with a failure.",
		Count(r.Learned.Episodes, "episode", "episodes"), Count(r.Learned.Failures, "failure", "failures"),
		Count(held.Episodes, "episode", "episodes"), humanize.Comma(int64(held.FailedEpisodes)))
	p.Line("Of %s, %s come at most %s before a failure, and %s are unfamiliar.",
		Count(held.States, "state", "states"), portion(held.Doomed, held.States),
		Count(r.Horizon, "step", "steps"), portion(held.Unfamiliar, held.States))

	if r.Copies > 0 {
		p.Line("Left out as copies of other episodes: %d.", r.Copies)
	}
	if held.Unseen > 0 {
		p.Line("Nobody saw what followed %s of them, so those count neither way.", portion(held.Unseen, held.States))
	}
	if r.AveragePrecision != nil {
		p.Line("\nFinding those states, with 95%% intervals over episodes:")
		p.Table("  ", [][]string{
			{"score", "average precision", "AUROC"},
			rankingRow("forecast", r.Ranking),
			rankingRow("risky label", r.Paper.Risky),
			rankingRow("hops to risk", r.Paper.Hops),
			rankingRow("graded risk", r.Paper.Graded),
		})
	}
	if r.LogLoss != nil {
		p.Line("\nLog loss: %.4f, where a constant risk gives %.4f.", *r.LogLoss, *r.ConstantLogLoss)
	}
	if early := r.Early; early.AUROC != nil {
		p.Line("Telling the episodes that will fail from their first %s: AUROC %s.", Count(early.Steps, "step", "steps"), withInterval(*early.AUROC, early.AUROCInterval, decimal))
	}
	if len(r.Causes) > 1 {
		p.causeScores(r.Causes)
	}
	p.calibration(r.Calibration)
	if r.Alerts != nil {
		p.Line("\nAlerts, for false alarms in %.3g%% of episodes (a threshold near %.3g):", 100*r.Alerts.AskedRate, r.Alerts.Threshold)
		p.Table("  ", alertRows(r.Alerts))
	}
	p.horizons(r.Horizons)
	if len(r.Agents) > 1 {
		p.agentRanking(r.Agents)
	}
	if r.Lead != nil {
		p.lead(r.Lead)
	}
	for _, warning := range r.Warnings {
		p.Line("\nWarning: %s.", warning)
	}
}

func (p *Page) causeScores(scores []evaluate.CauseScore) {
	rows := [][]string{{"cause", "average precision", "AUROC", "log loss", "episodes"}}
	for _, s := range scores {
		logLoss := "-"
		if s.LogLoss != nil {
			logLoss = fmt.Sprintf("%.4f", *s.LogLoss)
		}
		rows = append(rows, append(rankingRow(s.Cause, s.Ranking), logLoss, humanize.Comma(int64(s.Episodes))))
	}
	p.section("By cause", rows)
}

func decimal(v float64) string { return strconv.FormatFloat(v, 'f', 3, 64) }

func rankingRow(name string, r evaluate.Ranking) []string {
	if r.AveragePrecision == nil {
		return []string{name, "-", "-"}
	}
	return []string{
		name,
		withInterval(*r.AveragePrecision, r.AveragePrecisionInterval, decimal),
		withInterval(*r.AUROC, r.AUROCInterval, decimal),
	}
}

func (p *Page) calibration(bins []evaluate.Bin) {
	p.Line("\nCalibration:")
	rows := [][]string{{"risk", "states", "episodes", "mean risk", "failure followed"}}
	for _, bin := range bins {
		rows = append(rows, []string{
			fmt.Sprintf("%.0f%% to %.0f%%", 100*bin.From, 100*bin.To),
			humanize.Comma(int64(bin.States)), humanize.Comma(int64(bin.Episodes)),
			finePercent(bin.MeanRisk), finePercent(bin.Observed),
		})
	}
	p.Table("  ", rows)
}

func alertRows(a *evaluate.Alerts) [][]string {
	rows := [][]string{{"false alarms", fullShare(a.FalseAlarms)}, {"failures warned of", fullShare(a.Warned)}}
	if lead := a.LeadSteps; lead != nil {
		rows = append(rows, []string{
			"lead time", fmt.Sprintf("median %.0f steps; the middle half %.0f to %.0f", lead.Median, lead.Lower, lead.Upper),
		})
	}
	if a.BalancedAccuracy != nil {
		rows = append(rows, []string{"balanced accuracy", decimal(*a.BalancedAccuracy)}, []string{"detection time", percent(*a.DetectionTime) + " of the episode"})
	}
	return rows
}

// horizons adds a row for each horizon, with a column for each of a few false-alarm rates.
func (p *Page) horizons(all []evaluate.Alerts) {
	shown := []float64{0.01, 0.05, 0.2, 0.5}
	shown = slices.DeleteFunc(shown, func(rate float64) bool {
		return !slices.ContainsFunc(all, func(a evaluate.Alerts) bool { return a.AskedRate == rate && a.Warned != nil })
	})
	rows := [][]string{{"horizon"}}
	for _, rate := range shown {
		rows[0] = append(rows[0], fmt.Sprintf("%.0f%% false alarms", 100*rate))
	}
	for _, a := range all {
		column := slices.Index(shown, a.AskedRate)
		if column < 0 {
			continue
		}
		if horizon := strconv.Itoa(a.Horizon); rows[len(rows)-1][0] != horizon {
			rows = append(rows, append([]string{horizon}, slices.Repeat([]string{"-"}, len(shown))...))
		}
		rows[len(rows)-1][1+column] = fmt.Sprintf("%3.0f%%, %3.0f steps", 100*a.Warned.Rate, cmp.Or(a.LeadSteps, &evaluate.Quartiles{}).Median)
	}
	if len(shown) > 0 {
		p.section("Failures warned of, and the median lead, by horizon", rows)
	}
}

func (p *Page) lead(l *evaluate.Lead) {
	steps := Count(l.Steps, "step", "steps")
	if l.Met {
		p.Line("\nTo warn %s ahead, use --horizon %d --false-alarm-rate %g (a threshold near %.3g):", steps, l.Horizon, l.AskedRate, l.Threshold)
	} else {
		p.Line("\nNo setting warns of 9 failures in 10 as early as %s ahead. The closest is --horizon %d --false-alarm-rate %g (a threshold near %.3g):",
			steps, l.Horizon, l.AskedRate, l.Threshold)
	}
	p.Table("  ", append([][]string{{"warned in time", fullShare(&l.InTime)}}, alertRows(&l.Alerts)...))
}

func (p *Page) agentRanking(agents []evaluate.Agent) {
	p.Line("\nAgents, the one that fails soonest first:")
	rows := [][]string{{"agent", "episodes failed", "against the last", "mean risk", "warned of", "false alarms", "unfamiliar states"}}
	for _, a := range agents {
		rows = append(rows, []string{
			agentName(a.Agent), fmt.Sprintf("%d of %d", a.FailedEpisodes, a.Episodes), cmp.Or(string(a.Standing.Verdict), "-"),
			withInterval(a.MeanRisk, a.MeanRiskInterval, finePercent),
			briefShare(a.Warned), briefShare(a.FalseAlarms), portion(a.Unfamiliar, a.States),
		})
	}
	p.Table("  ", rows)
}

func withInterval(value float64, interval *evaluate.Interval, format func(float64) string) string {
	if interval == nil {
		return format(value)
	}
	return fmt.Sprintf("%s (%s to %s)", format(value), format(interval[0]), format(interval[1]))
}

func portion(count, of int) string { return finePercent(float64(count) / float64(of)) }

func briefShare(s *evaluate.Share) string {
	if s == nil {
		return "-"
	}
	return fmt.Sprintf("%d of %d", s.Count, s.Of)
}

func fullShare(s *evaluate.Share) string {
	if s == nil {
		return "-"
	}
	whole := func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
	return briefShare(s) + " episodes: " + withInterval(s.Rate, &s.Interval, whole)
}

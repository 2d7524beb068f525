package forecast

import (
	"context"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
)

const (
	// A threshold rests on about so many states, and on enough episodes to expect so many false alarms.
	thresholdStates, leastAlarms = 300_000, 5
	// scoredRows bounds the rows that the scores rest on.
	scoredRows = 60_000
)

// A judge gives risks at the model's horizon by a forecast that has not learned a fold.
type judge interface {
	// without returns what gives the risks of some of the log's states. Several goroutines may call that.
	without(ctx context.Context, fold int) (func(states []place, risks []float64), error)
}

// A place is a state of the log.
type place struct{ episode, step int32 }

// A networkJudge asks the member that left the fold out.
type networkJudge struct {
	*log
	content
}

func (j *networkJudge) without(_ context.Context, fold int) (func([]place, []float64), error) {
	c := j.content
	c.Members = j.Members[fold : fold+1]
	f, err := assemble(c)
	return func(states []place, risks []float64) {
		w := f.takeWorkspace()
		defer f.workspaces.Put(w)
		for block := range slices.Chunk(states, blockSize) {
			w.moments = w.moments[:0]
			for _, at := range block {
				w.moments = append(w.moments, j.moment(&row{episode: at.episode, step: at.step}))
			}
			w.predict(w.moments, f.horizonBin+1)
			for i := range block {
				risks[i] = w.risk(i, f.horizonBin)
			}
			risks = risks[len(block):]
		}
	}, err
}

// holdOut sets the scores and the threshold, from risks that were found without each state's own piece.
func holdOut(ctx context.Context, l *log, judge judge, d *api.Forecast) error {
	rows, survivors := l.rowsToScore(), l.survivorsToJudge()
	var scored []scoredState
	episodeRisks := map[int][]float64{}
	for fold := range folds {
		var states []place
		for _, r := range rows {
			if int(r.fold) == fold {
				states = append(states, place{r.episode, r.step})
			}
		}
		for _, p := range l.pieces {
			for i := p.first; i < p.end && p.fold == fold && survivors[p.episode]; i++ {
				states = append(states, place{int32(p.episode), int32(i)})
			}
		}
		if len(states) == 0 {
			continue
		}
		risksOf, err := judge.without(ctx, fold)
		if err != nil {
			return err
		}
		risks := make([]float64, len(states))
		inParts(ctx, len(states), func(first, end int) { risksOf(states[first:end], risks[first:end]) })

		for _, r := range rows {
			if int(r.fold) == fold {
				scored = append(scored, scoredState{risks[0], float64(r.weight), r.outcome == dataset.Failed})
				states, risks = states[1:], risks[1:]
			}
		}
		for i, at := range states {
			e := int(at.episode)
			if episodeRisks[e] == nil {
				episodeRisks[e] = make([]float64, l.states[e].Len())
			}
			episodeRisks[e][at.step] = risks[i]
		}
	}
	for i, held := range l.heldOutEpisodes() {
		if held {
			count(&d.HeldOut, l.episodes[i])
		}
	}
	d.Scores, d.Alerting = scoresOf(scored), l.levelOf(episodeRisks)
	return ctx.Err()
}

// heldOutEpisodes reports for each episode whether each of its pieces is left out by some member.
func (l *log) heldOutEpisodes() []bool {
	held := slices.Repeat([]bool{true}, len(l.episodes))
	for _, p := range l.pieces {
		held[p.episode] = held[p.episode] && p.fold != everyFold
	}
	return held
}

// rowsToScore returns rows with a known outcome. It thins the commoner outcome, and weights it back.
func (l *log) rowsToScore() []row {
	var counts, passed [dataset.Failed + 1]int
	for _, r := range l.rows {
		counts[r.outcome]++
	}
	var rows []row
	for _, r := range l.rows {
		stride := 1 + 2*counts[r.outcome]/scoredRows
		passed[r.outcome]++
		if r.outcome != dataset.Unseen && passed[r.outcome]%stride == 0 {
			r.weight *= float32(stride)
			rows = append(rows, r)
		}
	}
	return rows
}

// survivorsToJudge marks evenly spaced episodes among those in which an alert could be a false alarm.
func (l *log) survivorsToJudge() []bool {
	settings := l.schema.Settings()
	var candidates []int
	states := 0
	for i, held := range l.heldOutEpisodes() {
		if e := l.episodes[i]; held && !e.Failed() && dataset.Survivors(e.Steps(), e.End, settings.Horizon) > 0 {
			candidates, states = append(candidates, i), states+e.States.Len()
		}
	}
	wanted := max(len(candidates)*thresholdStates/max(states, 1), int(math.Ceil(leastAlarms/settings.FalseAlarmRate)))
	wanted = min(wanted, len(candidates))
	marks := make([]bool, len(l.episodes))
	for k := range wanted {
		marks[candidates[k*len(candidates)/wanted]] = true
	}
	return marks
}

func (l *log) levelOf(episodeRisks map[int][]float64) api.Level {
	settings := l.schema.Settings()
	var peaks []float64
	for i, risks := range episodeRisks {
		if peak, ok := l.episodes[i].Peak(risks, settings.Horizon); ok {
			peaks = append(peaks, peak)
		}
	}
	if threshold, ok := alert.Threshold(peaks, settings.FalseAlarmRate); ok {
		return api.Level{Threshold: threshold, CalibratedOn: api.OnTraining, Episodes: len(peaks)}
	}
	return api.Level{Threshold: alert.Uncalibrated, CalibratedOn: api.OnNothing}
}

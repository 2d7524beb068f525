package analysis

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/dashboard"
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	// episodeBytes is the size of a report past which no episode is added. The app and the views of actions follow.
	episodeBytes = 12_500_000
	mapValues    = 400_000
	// Of the learned episodes a report shows about so many steps. One that is only
	// there as a failure that others resemble is cut to its last few horizons.
	learnedSteps, citedHorizons = 40_000, 3
	// tracedValues bounds the states that are read from the log in one pass.
	tracedValues = 2_000_000
)

// A reporter fills a report with the data of the app's views.
type reporter struct {
	dashboard.Report
	Job   Job
	Model *engine.Explainer
	// log is the learned log, followed by the explained episodes as monitored ones.
	log     view.Between
	subject view.Subject
	modes   view.Modes
	agents  view.Agents
	pairs   []api.Compared
	shown   map[int64]bool // the ordinals of the episodes that the report has step by step
	cited   map[int64]int  // how many steps resemble each failed episode
}

// writeViews writes report.html and the pictures.
func (j Job) writeViews(ctx context.Context, m *engine.Explainer, result *Result) (err error) {
	bar := console.Progress("drawing", -1)
	defer func() { _ = bar.Finish() }()
	r := reporter{Job: j, Model: m, log: j.Log.Between, shown: map[int64]bool{}, cited: map[int64]int{}}
	if j.Episodes != nil {
		r.log = view.Joined(r.log, j.Log.LastPosition(), j.Episodes.Between)
	}
	if r.subject, err = view.OfLog(m, r.log); err != nil {
		return err
	}
	name := j.Log.Files()[0].Agent
	if err := r.Add("", api.Status{Name: name, Summary: result.Summary, Settings: api.Settings{Settings: result.Settings}}); err != nil {
		return err
	}
	if err := r.fill(ctx); err != nil {
		return err
	}
	if err := j.write(result, "report.html", func(w io.Writer) error { return r.Write(w, name+" · Brink") }); err != nil {
		return err
	}
	return r.writePictures(ctx, result)
}

// fill adds every view. The actions are studied beside the rest, because much of that work takes one core.
func (r *reporter) fill(ctx context.Context) error {
	var actions actionStudies
	group, beside := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		actions, err = studyActions(beside, r.Model, r.log.All())
		return err
	})
	group.Go(func() error {
		if err := r.addViews(beside); err != nil {
			return err
		}
		return r.addEpisodes(beside)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return r.addActions(ctx, actions)
}

func (r *reporter) addViews(ctx context.Context) (err error) {
	if r.modes, err = r.subject.FailureModes(ctx); err != nil {
		return err
	}
	var run view.Agents
	if r.agents, run, err = r.subject.AgentsAndRun(ctx); err != nil {
		return err
	}
	trust, err := r.subject.Trust(ctx, 0)
	if err != nil {
		return err
	}
	if r.pairs, err = r.subject.Pairs(ctx); err != nil {
		return err
	}
	placed, err := view.NewMap(ctx, r.Model, nil, mapValues)
	if err != nil {
		return err
	}
	growth, err := r.subject.Growth()
	return errors.Join(err,
		r.Add("views/growth", growth),
		r.Add("views/episodes", r.subject.List(view.Filter{Limit: math.MaxInt})),
		r.Add("views/map", placed),
		r.Add("views/modes", view.Dated{Answer: r.modes}),
		r.Add("views/agents", view.Dated{Answer: r.agents}),
		r.Add("views/run", view.Dated{Answer: run}),
		r.Add("views/pairs", r.pairs),
		r.Add("views/trust", view.Dated{Answer: trust}))
}

// addEpisodes adds episodes while there is room: an example of each failure
// mode, the explained ones, the modes' other examples, the failures that all
// those resemble most, and then the latest of the rest.
func (r *reporter) addEpisodes(ctx context.Context) error {
	var leading, examples []int64
	for _, mode := range r.modes.Modes {
		leading = append(leading, mode.Examples[0].Ordinal)
		for _, example := range mode.Examples[1:] {
			examples = append(examples, example.Ordinal)
		}
	}
	for _, pair := range r.pairs {
		for _, regression := range pair.Regressions {
			examples = append(examples, regression.Examples[0].Ordinal)
		}
	}
	explained, learned := r.byPriority()
	wanted := slices.Concat(leading, explained, examples)
	if len(explained) == 0 { // leave room for the failures that these resemble
		wanted = append(wanted, learned[:min(10, len(learned))]...)
	}
	steps := int64(learnedSteps)
	if err := r.addTraces(ctx, r.windows(wanted, math.MaxInt64, &steps)); err != nil {
		return err
	}
	cited := slices.SortedFunc(maps.Keys(r.cited), func(a, b int64) int { return cmp.Or(cmp.Compare(r.cited[b], r.cited[a]), cmp.Compare(a, b)) })
	ends := r.windows(cited, int64(citedHorizons*r.Model.Settings().Horizon), &steps)
	if err := r.addTraces(ctx, ends); err != nil {
		return err
	}
	return r.addTraces(ctx, r.windows(learned, math.MaxInt64, &steps))
}

// byPriority lists the explained episodes so that the agents take turns, each
// with its fatal ones first, and the learned ones from the latest back.
func (r *reporter) byPriority() (explained, learned []int64) {
	turn, taken := map[int64]int{}, map[string]int{}
	for _, fatal := range []bool{true, false} {
		for _, e := range r.subject.Episodes {
			if !e.Mode.Learns() && (e.End == episode.Fatal) == fatal {
				explained, turn[e.Ordinal] = append(explained, e.Ordinal), taken[e.Agent]
				taken[e.Agent]++
			}
		}
	}
	slices.SortStableFunc(explained, func(a, b int64) int { return cmp.Compare(turn[a], turn[b]) })
	for _, e := range slices.Backward(r.subject.Episodes) {
		if e.Mode.Learns() {
			learned = append(learned, e.Ordinal)
		}
	}
	return explained, learned
}

// windows returns the last steps of each episode that is not shown yet. The learned ones are paid for from the allowance.
func (r *reporter) windows(ordinals []int64, last int64, allowance *int64) (windows []view.Window) {
	listed := maps.Clone(r.shown)
	for _, ordinal := range ordinals {
		e, found := r.subject.Episode(ordinal)
		if !found || listed[ordinal] || e.Mode.Learns() && *allowance <= 0 {
			continue
		}
		w := r.subject.WindowAt(e, e.LastStep)
		// A state that matches the risky rule may be anywhere in its episode.
		if len(r.Model.Settings().RiskyRules()) == 0 {
			w.From = max(w.From, w.Through-last)
		}
		if windows, listed[ordinal] = append(windows, w), true; e.Mode.Learns() {
			*allowance -= w.Through - w.From + 1
		}
	}
	return windows
}

var errFull = errors.New("the report is full")

func (r *reporter) addTraces(ctx context.Context, windows []view.Window) error {
	add := func(t *view.Trace) error {
		if r.Size() >= episodeBytes {
			return errFull
		}
		return r.addTrace(ctx, t)
	}
	for len(windows) > 0 && r.Size() < episodeBytes {
		query, n := r.queryFor(windows[0].Episode), 0
		for values := 0; n < len(windows) && values < tracedValues && r.queryFor(windows[n].Episode) == query; n++ {
			values += int(windows[n].Through-windows[n].From+1) * len(r.Model.Schema().Features())
		}
		if err := r.subject.Traces(ctx, windows[:n], query, add); err != nil && !errors.Is(err, errFull) {
			return err
		}
		windows = windows[n:]
	}
	return nil
}

// queryFor spares the episodes that nobody asked to have explained the cost of a reachable direction.
func (r *reporter) queryFor(e ledger.Episode) spec.Query {
	query := r.Job.Query
	if e.Mode.Learns() {
		query.Direction = spec.ByForecast
	}
	return query
}

func (r *reporter) addTrace(ctx context.Context, t *view.Trace) error {
	for _, failures := range t.Similar {
		for _, failure := range failures {
			r.cited[failure[0]]++
		}
	}
	if err := r.subject.MakePortable(ctx, t); err != nil {
		return err
	}
	r.shown[t.Episode.Ordinal] = true
	return r.Add("views/episodes/"+strconv.FormatInt(t.Episode.Ordinal, 10), t)
}

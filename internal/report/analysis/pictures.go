package analysis

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/report/picture"
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/episode"
)

// picturedAgents is how many agents get a picture unless episodes are named.
const picturedAgents = 8

// writePictures draws each chosen episode, their curves together, and the agents' mean curves.
func (r *reporter) writePictures(ctx context.Context, result *Result) error {
	var windows []view.Window
	for _, e := range r.pictured() {
		windows = append(windows, r.subject.WindowAt(e, e.LastStep))
	}
	var traces []*view.Trace
	taken := map[string]bool{}
	err := r.subject.Traces(ctx, windows, r.Job.Query, func(t *view.Trace) error {
		traces = append(traces, t)
		return r.writeFigure(result, fileName(t.Episode, taken), picture.Episode(t))
	})
	if err != nil || len(traces) == 0 {
		return err
	}
	if err := r.writeFigure(result, "curves", picture.Curves(traces)); err != nil {
		return err
	}
	compared := r.agents
	if r.Job.Episodes != nil {
		compared.Agents = slices.DeleteFunc(slices.Clone(compared.Agents), func(a view.Agent) bool { return a.Learned == a.Episodes })
	}
	return r.writeFigure(result, "agents", picture.Agents(compared))
}

func (r *reporter) writeFigure(result *Result, name string, figure picture.Figure) error {
	if err := r.Job.write(result, name+".png", figure.WritePNG); err != nil {
		return err
	}
	return r.Job.write(result, name+".svg", figure.WriteSVG)
}

// pictured returns the episodes that the job names or else, for each agent, its
// first fatal episode, or its first. They are explained ones, if there are any.
func (r *reporter) pictured() (chosen []ledger.Episode) {
	for _, e := range r.subject.Episodes {
		at := slices.IndexFunc(chosen, func(c ledger.Episode) bool { return c.Agent == e.Agent })
		switch {
		case e.Mode.Learns() != (r.Job.Episodes == nil):
		case len(r.Job.Pictures) > 0:
			if slices.ContainsFunc(r.Job.Pictures, func(name string) bool { return names(name, e.Agent, e.Name) }) {
				chosen = append(chosen, e)
			}
		case at < 0 && len(chosen) < picturedAgents:
			chosen = append(chosen, e)
		case at >= 0 && e.End == episode.Fatal && chosen[at].End != episode.Fatal:
			chosen[at] = e
		}
	}
	return chosen
}

func names(name, agent, episode string) bool { return name == episode || name == agent+":"+episode }

// checkPictures makes sure, before any work is done, that each name is an episode's.
func (j Job) checkPictures() error {
	if len(j.Pictures) == 0 {
		return nil
	}
	log, missing, example := cmp.Or(j.Episodes, j.Log), slices.Clone(j.Pictures), ""
	err := ledger.Runs(log.Source(), func(batch *episode.Batch, run ledger.Run) error {
		missing = slices.DeleteFunc(missing, func(name string) bool { return names(name, batch.Agent, run.Episode) })
		example = cmp.Or(example, batch.Agent+":"+run.Episode)
		return nil
	})
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("--picture %q names no episode. Give EPISODE or AGENT:EPISODE, such as %q", missing[0], example)
	}
	return err
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// fileName returns a name for an episode's picture that is safe on any system and not taken, in any letter case.
func fileName(e ledger.Episode, taken map[string]bool) string {
	name := fmt.Sprintf("episode-%.60s-%.60s", unsafeInName.ReplaceAllString(e.Agent, "_"), unsafeInName.ReplaceAllString(e.Name, "_"))
	if taken[strings.ToLower(name)] {
		name = fmt.Sprintf("%s-%d", name, e.Ordinal)
	}
	taken[strings.ToLower(name)] = true
	return name
}

// Package analysis is what `brink analyze` does: it builds a model from files,
// explains episodes with it, and writes the results.
package analysis

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Job says what to analyse.
type Job struct {
	Settings spec.Settings
	Log      *logfile.Log
	Episodes *logfile.Log // to be explained; may be nil
	Query    spec.Query
	Out      string   // a folder; empty for none
	Pictures []string // the episodes to draw, each as EPISODE or AGENT:EPISODE; by default one of each agent
	Modes    bool     // whether the result holds the failure modes
}

// A Result is what summary.json holds.
type Result struct {
	api.Summary
	// BuildSeconds is the time for the scale, cover, edges and labels, without reading files.
	BuildSeconds float64 `json:"build_seconds"`
	// FitSeconds is the time for the forecast.
	FitSeconds float64       `json:"fit_seconds"`
	Settings   spec.Settings `json:"settings"`
	Explained  []Episode     `json:"explained_episodes,omitempty"`
	Modes      *view.Modes   `json:"failure_modes,omitempty"`

	written []string
}

// Run does the job. Each file in Out appears whole or not at all.
func (j Job) Run(ctx context.Context) (*Result, error) {
	schema, err := spec.Compile(j.Settings)
	if err != nil {
		return nil, err
	}
	if err := schema.CheckQuery(j.Query); err != nil {
		return nil, err
	}
	if err := j.checkPictures(); err != nil {
		return nil, err
	}
	if j.Out != "" {
		if err := os.MkdirAll(j.Out, 0o777); err != nil {
			return nil, err
		}
	}
	m, took, err := Build(ctx, j.Settings, j.Log)
	if err != nil {
		return nil, err
	}
	result := &Result{Summary: m.Summary(), BuildSeconds: took.Graph.Seconds(), FitSeconds: took.Fit.Seconds(), Settings: m.Settings()}
	j.Query.Objective, j.Query.Direction = cmp.Or(j.Query.Objective, spec.ObjectiveRisk), cmp.Or(j.Query.Direction, m.Settings().Direction)
	if j.Episodes != nil {
		err := j.write(result, "steps.jsonl", func(w io.Writer) (err error) {
			result.Explained, err = j.explainSteps(ctx, m, w)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if j.Modes {
		if result.Modes, err = j.failureModes(ctx, m); err != nil {
			return nil, err
		}
	}
	err = j.write(result, "summary.json", func(w io.Writer) error { return console.JSON(w, result) })
	if err != nil || j.Out == "" {
		return result, err
	}
	return result, j.writeViews(ctx, m, result)
}

func (j Job) failureModes(ctx context.Context, m *engine.Explainer) (*view.Modes, error) {
	subject, err := view.OfLog(m, j.Log.Between)
	if err != nil {
		return nil, err
	}
	modes, err := subject.FailureModes(ctx)
	return &modes, err
}

// write writes a file in Out. Where there is no Out, it discards the content.
func (j Job) write(result *Result, name string, content func(io.Writer) error) error {
	if j.Out == "" {
		return content(io.Discard)
	}
	path := filepath.Join(j.Out, name)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(j.Out), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	buffered := bufio.NewWriterSize(file, 1<<20)
	if err := content(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	result.written = append(result.written, path)
	return file.CloseAtomicallyReplace()
}

// Times says how long the parts of a build took, apart from reading files.
type Times struct{ Graph, Fit time.Duration }

// Build builds the model of a log, showing its progress. A min-max scale takes the whole log's range.
func Build(ctx context.Context, settings spec.Settings, log *logfile.Log) (*engine.Explainer, Times, error) {
	bar := console.Progress("building", log.Steps())
	defer func() { _ = bar.Finish() }()

	// Time spent reading moves the start of the present part forward.
	started := time.Now()
	source := func(each func(uint64, *episode.Batch) error) error {
		since := time.Now()
		return log.Source()(func(position uint64, batch *episode.Batch) error {
			started = started.Add(time.Since(since))
			defer func() { since = time.Now() }()
			return each(position, batch)
		})
	}
	settings, err := engine.DeclareRange(ctx, settings, source)
	if err != nil {
		return nil, Times{}, err
	}
	graph, err := engine.Build(ctx, settings, source, engine.BuildOptions{
		Strict:   true,
		Progress: func(transitions int64) { _ = bar.Set64(transitions) },
	})
	if err != nil {
		return nil, Times{}, err
	}
	labelled := graph.Label()
	took := Times{Graph: time.Since(started)}

	bar.Describe("fitting the forecast")
	started = time.Now()
	m, err := labelled.FitTo(ctx, source)
	took.Fit = time.Since(started)
	return m, took, err
}

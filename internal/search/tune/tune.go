// Package tune runs MORE or REPS against another program, which reads points
// and answers with their scores. It adds what a long run needs: restarts, a
// learning curve, and a checkpoint from which it continues exactly.
package tune

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/brink-rl/brink/internal/search/checkpoint"
	"github.com/brink-rl/brink/internal/search/child"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

const (
	saveEvery = 2 * time.Second // the most work that a crash loses, beyond the evaluation under way
	hintAfter = 5 * time.Second // of waiting for the first answer
	maxAnswer = 64 << 10        // bytes
)

var curveColumns = []string{"evaluations", "best", "center", "average", "spread", "restarts"}

// A Job is one invocation of a search. All but its Settings may change on a resume.
type Job struct {
	Settings
	Command     []string
	Evaluations int           // in all, those before a resume included
	Target      *float64      // a score at which to stop early, or nil
	Timeout     time.Duration // for each answer; zero waits for ever
	Checkpoint  string        // a path, or "" for none
	NewCommand  bool          // resume though Command is not the checkpoint's
	Curve       string        // a path, or "" for none

	Log      io.Writer    // gets notes and the command's standard error
	Progress func(Result) // is called after each evaluation; may be nil
}

type run struct {
	Job
	search *search
	curve  *checkpoint.Curve
}

// Run searches until the evaluations are spent or the target is reached. After
// a failure, the checkpoint holds every score that was received.
func Run(ctx context.Context, job Job) (Result, error) {
	if job.Checkpoint != "" {
		lock, err := checkpoint.TakeLock(job.Checkpoint, "tune", "--checkpoint")
		if err != nil {
			return Result{}, err
		}
		defer lock.Close()
	}
	r := run{Job: job}
	if err := r.prepare(); err != nil {
		return Result{}, err
	}
	defer r.curve.Close()

	err := r.evaluate(ctx)
	if err == nil && len(r.search.Scores) > 0 {
		err = r.appendCurve()
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	saveErr := r.save()
	result := r.search.Result
	switch {
	case err == nil && saveErr == nil || result.Evaluations == 0:
		return result, errors.Join(err, saveErr)
	case errors.Is(err, child.ErrUnasked):
		doubt := "If it printed extra numbers, the scores so far may belong to other points"
		if r.Checkpoint != "" {
			doubt += fmt.Sprintf(": then remove %s, and do not resume from it", r.Checkpoint)
		}
		return result, fmt.Errorf("%w\n%s. %s", errors.Join(err, saveErr), doubt, result.best())
	case r.Checkpoint != "" && saveErr == nil:
		return result, fmt.Errorf("%w\n%s holds all %d evaluations so far. Run the same command line again to resume", err, r.Checkpoint, result.Evaluations)
	default:
		return result, fmt.Errorf("%w\n%s. With --checkpoint FILE, a search can resume", errors.Join(err, saveErr), result.best())
	}
}

// best is what a run that failed still has to show.
func (r Result) best() string {
	point, _ := json.Marshal(r.Best) // It was sent as JSON before.
	return fmt.Sprintf("The best of %d evaluations was %v, at %s", r.Evaluations, r.Value, point)
}

// prepare finds every mistake that it can before the first evaluation.
func (r *run) prepare() (err error) {
	if r.search, err = newSearch(r.Settings); err != nil {
		return err
	}
	switch {
	case r.Evaluations < 1:
		return errors.New("--evaluations must say how many points to try, at least 1")
	case r.Timeout < 0:
		return errors.New("--timeout must not be negative; 0 waits for ever")
	case r.Target != nil && !gaussian.Finite(*r.Target):
		return errors.New("--target must be finite")
	case r.Curve != "" && filepath.Clean(r.Curve) == filepath.Clean(r.Checkpoint):
		return errors.New("--curve and --checkpoint must name different files")
	}
	if r.Checkpoint != "" {
		command, err := r.search.load(r.Checkpoint, r.Settings)
		if err != nil {
			return err
		}
		if done := r.search.Result.Evaluations; done > 0 {
			if !r.NewCommand && !slices.Equal(command, r.Command) {
				return fmt.Errorf("%s holds the scores of another command, %q. If this one gives the same scores, add --new-command; if not, name another checkpoint", r.Checkpoint, command)
			}
			fmt.Fprintf(r.Log, "Resuming from %s after %d evaluations.\n", r.Checkpoint, done)
		}
	}
	if generation := r.search.Settings.Population + 1; r.Evaluations <= generation {
		fmt.Fprintf(r.Log, "A generation takes %d evaluations, so this search only samples. Raise --evaluations or lower --population.\n", generation)
	}
	if err := r.save(); err != nil {
		return err
	}
	r.curve, err = checkpoint.OpenCurve(r.Curve, curveColumns, r.search.Result.Evaluations-len(r.search.Scores))
	return err
}

func (r *run) finished() bool {
	result := r.search.Result
	reached := r.Target != nil && result.Evaluations > 0 && !r.search.better(*r.Target, result.Value)
	return reached || result.Evaluations >= r.Evaluations
}

func (r *run) evaluate(ctx context.Context) error {
	if err := r.endGeneration(); err != nil || r.finished() {
		return err
	}
	process, err := child.Start(r.Command, child.Options{Timeout: r.Timeout, MaxLine: maxAnswer, Stderr: r.Log})
	if err != nil {
		return err
	}
	defer process.Close()
	hint := time.AfterFunc(hintAfter, func() {
		fmt.Fprintf(r.Log, "Still waiting for the first answer from %s. It must flush its output after each line.\n", process.Name())
	})
	defer hint.Stop()

	for lastSave := time.Now(); !r.finished(); {
		score, err := ask(ctx, process, r.search.next())
		if err != nil {
			return fmt.Errorf("evaluation %d: %w", r.search.Result.Evaluations+1, err)
		}
		hint.Stop()
		r.search.record(score)
		if err := r.endGeneration(); err != nil {
			return err
		}
		if r.Progress != nil {
			r.Progress(r.search.Result)
		}
		if time.Since(lastSave) >= saveEvery {
			if err := r.save(); err != nil {
				return err
			}
			lastSave = time.Now()
		}
	}
	if extra := bytes.TrimSpace(process.Leftover()); isNumber(extra) {
		return fmt.Errorf("%s printed one number more at its end, %s, %w. It must print anything but its answers to standard error", process.Name(), child.Quote(extra), child.ErrUnasked)
	}
	return nil
}

// endGeneration moves on to the next generation if this one is complete.
func (r *run) endGeneration() error {
	if !r.search.complete() {
		return nil
	}
	if err := r.appendCurve(); err != nil {
		return err
	}
	return r.search.advance()
}

func (r *run) appendCurve() error {
	s := r.search
	return r.curve.Append(s.Result.Evaluations, s.Result.Value, s.Scores[0], s.average(), s.spread(), float64(s.Result.Restarts))
}

func (r *run) save() error {
	if r.Checkpoint == "" {
		return nil
	}
	return format.Save(r.Checkpoint, saved[*search]{r.Command, r.search})
}

func isNumber(text []byte) bool {
	_, err := strconv.ParseFloat(string(text), 64)
	return err == nil
}

// ask has the program score one point.
func ask(ctx context.Context, process *child.Process, point []float64) (float64, error) {
	request, err := json.Marshal(point)
	if err != nil {
		return 0, errors.New("the search has left the finite numbers. Check the sign of the scores, and --minimize")
	}
	answer, err := process.Exchange(ctx, request)
	if err != nil {
		return 0, err
	}
	score, err := strconv.ParseFloat(string(bytes.TrimSpace(answer)), 64)
	switch {
	case !gaussian.Finite(score):
		return 0, fmt.Errorf("%s answered %s to %s. Scores must be finite: give a point that fails a poor score. If they grow without bound, check their sign and --minimize", process.Name(), child.Quote(answer), child.Quote(request))
	case err != nil:
		return 0, fmt.Errorf("%s answered %s, which is not a number. It must print one number for each line that it reads, and anything else to standard error", process.Name(), child.Quote(answer))
	}
	return score, nil
}

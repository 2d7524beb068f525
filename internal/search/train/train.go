// Package train runs `brink train`: it collects episodes from an environment in
// another process, improves a policy on them, and saves its work as it goes.
//
// Each iteration draws from a random stream of its own and resets every copy of
// the environment, so a resumed run is the run that was never interrupted.
package train

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/search/checkpoint"
	"github.com/brink-rl/brink/internal/search/environment"
	"github.com/brink-rl/brink/pkg/policy/experts"
	"github.com/brink-rl/brink/pkg/policy/rollout"
	"github.com/brink-rl/brink/pkg/policy/trained"
)

var format = checkpoint.Format{Name: "brink-train", Version: 1}

var curveColumns = []string{"iteration", "steps", "episodes", "return", "length", "kl", "kl_limit", "entropy", "entropy_floor"}

// Files are the paths that a run writes after every iteration.
type Files struct {
	Policy, Curve, Checkpoint string
}

// A Run is one training run, new or resumed.
type Run struct {
	// Recorder, if set, gets each iteration's episodes before the checkpoint moves past them.
	Recorder *Recorder

	env        *environment.Copies
	files      Files
	state      *state
	curve      *checkpoint.Curve
	lock       *checkpoint.Lock
	evaluation environment.Quota
}

// Open resumes from the checkpoint if there is one, and otherwise starts a run,
// which will be evaluated on the given number of episodes. The settings have
// passed Check. The caller must Close the run.
func Open(env *environment.Copies, settings Settings, files Files, evaluate int) (*Run, error) {
	settings, err := settings.resolve(env)
	if err != nil {
		return nil, err
	}
	r := &Run{env: env, files: files, evaluation: environment.Quota{Episodes: evaluate, MaxSteps: settings.MaxSteps}, state: &state{}}
	if err := cmp.Or(settings.checkSize(r.evaluation, env.Environment), files.check()); err != nil {
		return nil, err
	}
	if r.lock, err = checkpoint.TakeLock(files.Policy, "train", "--out"); err != nil {
		return nil, err
	}
	if err = format.Load(files.Checkpoint, r.state); errors.Is(err, fs.ErrNotExist) {
		r.state, err = newState(settings, env.Environment, stream(settings.Seed, 0))
	} else if err == nil {
		err = r.checkResume(settings)
	}
	if err == nil {
		r.curve, err = checkpoint.OpenCurve(files.Curve, curveColumns, r.state.Iterations)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// check refuses paths that would cost the user a file, or the first iteration.
func (f Files) check() error {
	taken := map[string]bool{}
	for _, path := range []string{f.Policy, f.Curve, f.Checkpoint} {
		absolute, err := filepath.Abs(path)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(absolute), 0o755)
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		if taken[absolute] {
			return fmt.Errorf("%s is named twice. --out, --curve and --checkpoint each need a file of their own", path)
		}
		taken[absolute] = true
	}
	// The policy is renamed into place, which would take the place of a device such as /dev/null.
	if info, err := os.Stat(filepath.Clean(f.Policy)); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("--out %q is not a plain file: name one, such as policy.json", f.Policy)
	}
	data, err := os.ReadFile(f.Policy)
	if err == nil && len(data) > 0 {
		_, err = trained.Parse(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("will not replace %s: %w. Name another file with --out", f.Policy, err)
	}
	return nil
}

func (r *Run) checkResume(settings Settings) error {
	const advice = "To start another run, give it another --out and --checkpoint, or remove this checkpoint"
	if err := r.state.check(); err != nil {
		return fmt.Errorf("the checkpoint %s is damaged: %w. %s", r.files.Checkpoint, err, advice)
	}
	if saved := r.state.Policy.Environment; !sameJSON(saved, r.env.Environment) {
		return fmt.Errorf("%s was trained on %s, whose name, observations or actions differ from this environment's. %s", r.files.Checkpoint, console.Text(saved.Name), advice)
	}
	if flags := checkpoint.FlagsToResume(r.state.Settings, settings); flags != "" {
		return fmt.Errorf("%s was trained with %s; pass that to resume it. %s", r.files.Checkpoint, console.Text(flags), advice)
	}
	return nil
}

// sameJSON compares two descriptions as a file would hold them.
func sameJSON(a, b trained.Environment) bool {
	first, _ := json.Marshal(a) // Both were read from JSON.
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// Close lets go of the run's files.
func (r *Run) Close() error {
	return errors.Join(r.curve.Close(), r.lock.Close())
}

// stream returns the random numbers of one iteration. Iterations count from 1.
func stream(seed uint64, iteration int) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(iteration)))
}

// Progress is how far a run has come.
type Progress struct {
	Iterations int `json:"iterations"`
	Steps      int `json:"steps"`
	// Return is the mean over the last iteration's episodes, with exploration noise.
	Return float64 `json:"training_return"`
}

// Progress returns how far the run has come.
func (r *Run) Progress() Progress { return Progress{r.state.Iterations, r.state.Steps, r.state.Return} }

// Iterate collects a batch, updates the policy and saves the run. After an
// error, the checkpoint holds the last iteration that was complete.
func (r *Run) Iterate(ctx context.Context) error {
	s := r.state
	iteration := s.Iterations + 1
	rng := stream(s.Settings.Seed, iteration)
	episodes, err := r.env.Collect(ctx, r.actor(rng), s.Settings.quota(), rng)
	if err != nil {
		return err
	}
	if r.Recorder != nil {
		if err := r.Recorder.record(ctx, iteration, &s.Policy, episodes); err != nil {
			return err
		}
	}
	report, err := s.improve(episodes, rng)
	if err != nil {
		return fmt.Errorf("the update failed: %w", err)
	}

	steps, count := len(rollout.States(episodes)), float64(len(episodes))
	s.Iterations, s.Steps, s.Return = iteration, s.Steps+steps, stat.Mean(returns(episodes), nil)
	err = r.curve.Append(iteration, float64(s.Steps), count, s.Return, float64(steps)/count, report.KL, report.Limits.KL, report.Entropy, report.Limits.Entropy)
	if err != nil {
		return err
	}
	if err := format.Save(r.files.Checkpoint, s); err != nil {
		return err
	}
	return r.SavePolicy()
}

// SavePolicy replaces the policy file.
func (r *Run) SavePolicy() error {
	if err := checkpoint.WriteJSON(r.files.Policy, r.state.Policy); err != nil {
		return fmt.Errorf("cannot write the policy %s: %w", r.files.Policy, err)
	}
	return nil
}

// actor acts with exploration noise from rng, or with none if it is nil.
func (r *Run) actor(rng *rand.Rand) environment.Actor {
	return func(observation []float64, step int) (choice, action []float64) {
		return r.state.Policy.Draw(observation, step, rng)
	}
}

func returns(episodes []rollout.Episode) []float64 {
	values := make([]float64, len(episodes))
	for i, e := range episodes {
		values[i] = e.Return()
	}
	return values
}

// An Evaluation is how the policy does on new episodes, with no exploration noise.
type Evaluation struct {
	Episodes  int     `json:"episodes"`
	Return    float64 `json:"return"`    // the mean
	Deviation float64 `json:"deviation"` // of one episode's return
	// Rules are a mixture of experts', with their shares of these episodes' states.
	Rules []experts.Rule `json:"rules,omitempty"`
}

// Evaluate scores the policy on episodes whose seeds are not training's.
func (r *Run) Evaluate(ctx context.Context) (Evaluation, error) {
	episodes, err := r.env.Collect(ctx, r.actor(nil), r.evaluation, stream(r.state.Settings.Seed, -1))
	if err != nil {
		return Evaluation{}, err
	}
	e := Evaluation{Episodes: len(episodes), Rules: r.state.Policy.Rules(rollout.States(episodes))}
	e.Return, e.Deviation = stat.PopMeanStdDev(returns(episodes), nil)
	return e, nil
}

package train

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/policy/rollout"
	"github.com/brink-rl/brink/pkg/policy/trained"
	"github.com/brink-rl/brink/pkg/rule"
)

// endNames are what a fatal rule may use besides the final state's features.
var endNames = []string{"reward", "length", "terminated", "truncated", "total_reward"}

// A Recorder sends a run's episodes to a Brink model.
type Recorder struct {
	model *client.Model
	agent string
	fatal *rule.Rule
}

// NewRecorder checks the fatal rule, and creates the model with default
// settings unless it exists. An environment that names no features takes an
// existing model's names.
func NewRecorder(ctx context.Context, model *client.Model, observation trained.Observation, fatal, method string) (*Recorder, error) {
	features := observation.Features()
	status, err := model.Status(ctx)
	exists := api.CodeOf(err) != api.UnknownModel
	if exists {
		if err != nil {
			return nil, fmt.Errorf("cannot record: %w", err)
		}
		theirs := status.Settings.Features
		if len(theirs) != len(features) || len(observation.Names) > 0 && !slices.Equal(theirs, features) {
			return nil, fmt.Errorf("cannot record: the model's features are %q, and the environment's %q. Name another model", theirs, features)
		}
		features = theirs
	}
	r := &Recorder{model: model, agent: "train-" + method}
	if r.fatal, err = rule.Compile(fatal, rule.Names{Numbers: slices.Concat(features, endNames)}); err != nil {
		return nil, fmt.Errorf("--fatal: %w", err)
	}
	for _, name := range r.fatal.Uses() {
		if slices.Contains(features, name) && slices.Contains(endNames, name) {
			return nil, fmt.Errorf("--fatal: %q could mean a feature or the episode's %[1]s. Rename the feature", name)
		}
	}
	if !exists {
		var settings api.Settings
		settings.Features = features
		if _, err := model.Create(ctx, settings); err != nil {
			return nil, fmt.Errorf("cannot record: %w", err)
		}
	}
	return r, nil
}

// record returns once the server has an iteration's episodes on disk.
//
// Their producer is named after their content. A run that is cut off between
// recording an iteration and saving it collects the same episodes again when it
// resumes, and the server then knows them for duplicates.
func (r *Recorder) record(ctx context.Context, iteration int, policy *trained.Policy, episodes []rollout.Episode) error {
	whole := episode.Batch{Agent: r.agent}
	for i, e := range episodes {
		whole.Segments = append(whole.Segments, r.segment(fmt.Sprintf("%d-%d", iteration, i+1), policy, e))
	}
	content, err := whole.AppendBinary(nil)
	if err != nil {
		return fmt.Errorf("cannot record: %w", err)
	}
	sum := sha256.Sum256(content)
	for i, segments := range pack(whole.Segments, episode.PartBytes/4) {
		batch := episode.Batch{Producer: fmt.Sprintf("train-%x", sum[:8]), Sequence: uint64(i + 1), Agent: r.agent, Segments: segments}
		if _, err := r.model.Ingest(ctx, &batch); err != nil {
			return fmt.Errorf("cannot record: %w", err)
		}
	}
	return nil
}

// segment returns an episode with its actions as the environment took them.
func (r *Recorder) segment(name string, policy *trained.Policy, e rollout.Episode) episode.Segment {
	s := episode.Segment{Episode: name, End: r.end(e)}
	for _, state := range e.States {
		appendRow(&s.States, state)
	}
	space := policy.Environment.Action
	for t, choice := range e.Actions {
		s.Rewards = append(s.Rewards, float32(e.Rewards[t]))
		switch {
		case policy.IsSoftmax():
			appendRow(&s.Actions, choice)
			appendRow(&s.Probabilities, policy.Probabilities(e.States[t]))
		case space.Type == trained.Discrete: // A model counts choices from 0.
			appendRow(&s.Actions, []float64{space.Decode(choice)[0] - float64(space.Start)})
		default:
			appendRow(&s.Actions, space.Decode(choice))
		}
	}
	return s
}

func appendRow(rows *episode.Rows, row []float64) {
	rows.Width = len(row)
	for _, value := range row {
		rows.Values = append(rows.Values, float32(value))
	}
}

func (r *Recorder) end(e rollout.Episode) episode.End {
	length, terminated, end := len(e.Rewards), 0.0, episode.Truncated
	if e.Terminated {
		terminated, end = 1, episode.Safe
	}
	last := slices.Concat(e.States[length], []float64{e.Rewards[length-1], float64(length), terminated, 1 - terminated, e.Return()})
	if r.fatal.Matches(rule.Row{Numbers: last}) {
		return episode.Fatal
	}
	return end
}

// pack cuts and groups segments into batches of about the given number of values.
func pack(segments []episode.Segment, values int) [][]episode.Segment {
	var batches [][]episode.Segment
	room := 0 // in steps
	for _, s := range segments {
		for from := 0; from < s.Steps(); {
			if room == 0 {
				width := s.States.Width + s.Actions.Width + s.Probabilities.Width + 1
				batches, room = append(batches, nil), min(max(1, values/width), episode.MaxSegments)
			}
			steps := min(room, s.Steps()-from)
			batches[len(batches)-1] = append(batches[len(batches)-1], s.Slice(from, from+steps))
			from, room = from+steps, room-steps
		}
	}
	return batches
}

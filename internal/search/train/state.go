package train

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/critic"
	"github.com/brink-rl/brink/pkg/policy/experts"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/moto"
	"github.com/brink-rl/brink/pkg/policy/network"
	"github.com/brink-rl/brink/pkg/policy/papi"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
	"github.com/brink-rl/brink/pkg/policy/similarity"
	"github.com/brink-rl/brink/pkg/policy/trained"
)

// A state is all that a run carries from one iteration to the next.
type state struct {
	Settings   Settings       `json:"settings"`
	Iterations int            `json:"iterations"`
	Steps      int            `json:"steps"`
	Return     float64        `json:"return"` // the mean over the last iteration's episodes
	Policy     trained.Policy `json:"policy"`

	// For PAPI and experts. The first batch makes the critic.
	Critic   *critic.Critic   `json:"critic"`
	Seen     rollout.Moments  `json:"seen"`
	Floor    papi.Floor       `json:"floor"`
	Schedule experts.Schedule `json:"schedule"`
}

// newState returns a state whose policy's output is zero plus noise.
func newState(settings Settings, env trained.Environment, rng *rand.Rand) (*state, error) {
	s := &state{Settings: settings, Policy: trained.Policy{Format: trained.Format, Version: trained.Version, Environment: env}}
	inputs, outputs := env.Observation.Size, env.Action.Outputs()
	switch settings.Method {
	case MOTO:
		controllers, err := moto.New(settings.MaxSteps, inputs, outputs, settings.Deviation)
		s.Policy.Steps = controllers.Steps
		return s, err
	case PAPI:
		s.Policy.Network = network.New(inputs, s.hidden(), outputs, rng)
	case Experts: // One weightless rule acts until there are observed states to be prototypes.
		s.Policy.Experts = &experts.Mixture{
			Metric:     make([]float64, inputs),
			Prototypes: [][]float64{make([]float64, inputs)},
			Weights:    []float64{0},
			Actions:    [][]float64{make([]float64, outputs)},
		}
	}
	if s.Policy.IsSoftmax() {
		s.Floor = papi.SoftmaxFloor(outputs, settings.EntropyStep)
		return s, nil
	}
	cov, err := gaussian.Diagonal(slices.Repeat([]float64{settings.Deviation}, outputs))
	s.Policy.Cov, s.Floor = &cov, papi.GaussianFloor(cov, settings.EntropyStep)
	return s, err
}

func (s *state) hidden() []int { return []int{s.Settings.Hidden, s.Settings.Hidden} }

// check reports whether a state that was read from a file can be trained on.
func (s *state) check() error {
	if err := s.Policy.Check(); err != nil {
		return err
	}
	has := map[string]bool{MOTO: s.Policy.Steps != nil, PAPI: s.Policy.Network != nil, Experts: s.Policy.Experts != nil}
	if !has[s.Settings.Method] || s.Iterations < 1 {
		return errors.New("it holds no trained policy of its method")
	}
	if s.Settings.Method == MOTO {
		return nil
	}
	inputs := s.Policy.Environment.Observation.Size
	misfit := func(n *network.Network) bool { return n == nil || n.Inputs() != inputs || n.Outputs() != 1 }
	if s.Critic == nil || slices.ContainsFunc(s.Critic.Networks[:], misfit) || len(s.Seen.Mean) != inputs || len(s.Seen.Squares) != inputs {
		return errors.New("its critic does not fit its environment")
	}
	return nil
}

// improve updates the policy on episodes that it collected. After an error the
// state is of no further use.
func (s *state) improve(episodes []rollout.Episode, rng *rand.Rand) (papi.Report, error) {
	if s.Settings.Method == MOTO {
		return s.improveControllers(episodes)
	}
	s.Seen.Add(rollout.States(episodes))
	if s.Iterations == 0 {
		s.Critic = critic.New(s.Seen, s.hidden(), rng)
	}
	options := critic.Defaults()
	options.Gamma, options.Lambda = s.Settings.Gamma, s.Settings.Lambda
	batch := s.Critic.Assess(episodes, s.Seen, options, rng)
	if s.Settings.Method == PAPI {
		return s.improveNetwork(batch, rng)
	}
	if s.Iterations == 0 {
		if err := s.startExperts(episodes, batch, rng); err != nil {
			return papi.Report{}, err
		}
	}
	return s.improveExperts(batch, rng)
}

// improveControllers reports the greatest KL of any time step, and the averages
// of the steps' entropies and floors.
func (s *state) improveControllers(episodes []rollout.Episode) (papi.Report, error) {
	options := moto.Defaults()
	options.KL, options.EntropyStep, options.Pool = s.Settings.KL, s.Settings.EntropyStep, s.Settings.Pool
	limits := project.Limits{KL: options.KL, Entropy: -options.EntropyStep}
	for _, controller := range s.Policy.Steps {
		limits.Entropy += controller.Cov.Entropy() / float64(len(s.Policy.Steps))
	}
	next, report, err := moto.Update(moto.Policy{Steps: s.Policy.Steps}, episodes, options)
	if err != nil {
		return papi.Report{}, err
	}
	s.Policy.Steps = next.Steps
	return papi.Report{Limits: limits, KL: floats.Max(report.KL), Entropy: stat.Mean(report.Entropy, nil)}, nil
}

func (s *state) improveNetwork(batch rollout.Batch, rng *rand.Rand) (papi.Report, error) {
	if s.Iterations == 0 {
		s.Policy.Network.SetInput(s.Seen.Mean, s.Seen.Scales())
	}
	s.Policy.Network.Standardise(s.Seen.Mean, s.Seen.Scales())
	options := papi.Defaults()
	options.KL = s.Settings.KL
	if s.Policy.IsSoftmax() {
		next, report, err := papi.Softmax{Logits: s.Policy.Network}.Update(batch, &s.Floor, options, rng)
		s.Policy.Network = next.Logits
		return report, err
	}
	next, report, err := papi.Gaussian{Mean: s.Policy.Network, Cov: *s.Policy.Cov}.Update(batch, &s.Floor, options, rng)
	s.Policy.Network, s.Policy.Cov = next.Mean, &next.Cov
	return report, err
}

func (s *state) improveExperts(batch rollout.Batch, rng *rand.Rand) (papi.Report, error) {
	options := experts.Defaults()
	options.KL, options.Prune = s.Settings.KL, s.Settings.Prune
	next, report, err := experts.Policy{Mixture: *s.Policy.Experts, Cov: *s.Policy.Cov}.Update(batch, &s.Floor, &s.Schedule, options, rng)
	s.Policy.Experts, s.Policy.Cov = &next.Mixture, &next.Cov
	return report, err
}

func (s *state) startExperts(episodes []rollout.Episode, batch rollout.Batch, rng *rand.Rand) error {
	metric, err := s.metric(episodes, rng)
	if err != nil {
		return err
	}
	floats.Scale(s.Settings.Temperature, metric)
	mixture, err := experts.Start(batch, metric, s.Settings.Experts, rng)
	s.Policy.Experts = &mixture
	return err
}

// typicalDistance is the average squared distance between two states of the
// first batch, in the standard metric, however many features they have.
const typicalDistance = 6

// metric returns the weight of each feature's squared difference at temperature 1.
func (s *state) metric(episodes []rollout.Episode, rng *rand.Rand) ([]float64, error) {
	scales := s.Seen.Scales()
	metric := slices.Repeat([]float64{1}, len(scales))
	switch s.Settings.Distance {
	case Standard:
		for i, scale := range scales {
			metric[i] = typicalDistance / (2 * float64(len(scales)) * scale * scale)
		}
	case Temporal:
		sequences := make([][][]float64, len(episodes))
		for i, e := range episodes {
			sequences[i] = e.States
		}
		model, err := similarity.Fit(sequences, rng)
		if err == nil && floats.Max(model.Weights) == 0 {
			err = errors.New("no feature changes smoothly")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot learn the temporal distance: %w. Use --distance standard", err)
		}
		// Only the proportions are learned: the model's own scale is that of five
		// steps, which would leave most states unlike every prototype.
		average := 0.0
		for i, weight := range model.Weights {
			average += 2 * weight * scales[i] * scales[i]
		}
		floats.ScaleTo(metric, typicalDistance/average, model.Weights)
	}
	return metric, nil
}

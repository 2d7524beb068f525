package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/search/environment"
	"github.com/brink-rl/brink/pkg/policy/experts"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/moto"
	"github.com/brink-rl/brink/pkg/policy/papi"
	"github.com/brink-rl/brink/pkg/policy/trained"
)

// The methods.
const (
	MOTO    = "moto"
	PAPI    = "papi"
	Experts = "experts"
)

// The distances by which experts compare states.
const (
	Standard = "standard" // each feature in standard deviations of the first batch
	Raw      = "raw"      // each feature in its own units
	Temporal = "temporal" // learned from which states of the first batch follow each other
)

// Settings are what decides a run's course, so a checkpoint resumes only under
// its own. Each is named in JSON as its flag is.
type Settings struct {
	Method    string  `json:"method"`
	Seed      uint64  `json:"seed"`
	Envs      int     `json:"envs"`
	Deviation float64 `json:"deviation"`

	// Zero stands for a default that depends on the method or the environment.
	KL          float64 `json:"kl"`
	EntropyStep float64 `json:"entropy-step"`
	MaxSteps    int     `json:"max-steps"`
	Episodes    int     `json:"episodes"`

	// For MOTO.
	Pool bool `json:"pool"`

	// For PAPI and experts.
	Steps  int     `json:"steps"`
	Gamma  float64 `json:"gamma"`
	Lambda float64 `json:"lambda"`
	Hidden int     `json:"hidden"`

	// For experts.
	Experts     int     `json:"experts"`
	Distance    string  `json:"distance"`
	Temperature float64 `json:"temperature"`
	Prune       bool    `json:"prune"`
}

// Defaults returns the settings for any method.
func Defaults() Settings {
	return Settings{
		Envs: 8, Deviation: 0.5,
		Steps: 3000, Gamma: 0.99, Lambda: 0.95, Hidden: 64,
		Experts: 20, Distance: Standard, Temperature: 1,
	}
}

// mostNumbers bounds what is held of one iteration's steps, at 2 GiB.
const mostNumbers = 1 << 28

// widestMOTO bounds an observation and an action together: the time of MOTO's
// quadratic fit grows with the sixth power of their size.
const widestMOTO = 64

// Check reports the first setting that is out of range.
func (s Settings) Check() error {
	need := func(ok bool, flag string, value any, want string) error {
		if ok {
			return nil
		}
		return fmt.Errorf("--%s is %#v; it must be %s", flag, value, want)
	}
	within := func(flag string, value, least, most int) error {
		return need(value >= least && value <= most, flag, value, fmt.Sprintf("from %d to %d", least, most))
	}
	positive := func(value float64) bool { return value > 0 && gaussian.Finite(value) }
	leastSteps := 2
	if s.Method == Experts {
		leastSteps = s.Experts
	}
	return cmp.Or(
		need(slices.Contains([]string{MOTO, PAPI, Experts}, s.Method), "method", s.Method, "moto, papi or experts"),
		within("envs", s.Envs, 1, 1024),
		need(s.Deviation >= 1e-6 && s.Deviation <= 1e6, "deviation", s.Deviation, "from 1e-6 to 1e6"),
		need(s.KL == 0 || positive(s.KL), "kl", s.KL, "positive"),
		need(s.EntropyStep == 0 || positive(s.EntropyStep), "entropy-step", s.EntropyStep, "positive"),
		within("max-steps", s.MaxSteps, 0, mostNumbers),
		within("episodes", s.Episodes, 0, mostNumbers),
		within("experts", s.Experts, experts.MinRules, 1000),
		within("steps", s.Steps, leastSteps, mostNumbers),
		need(s.Gamma > 0 && s.Gamma <= 1, "gamma", s.Gamma, "above 0 and at most 1"),
		need(s.Lambda >= 0 && s.Lambda <= 1, "lambda", s.Lambda, "from 0 to 1"),
		within("hidden", s.Hidden, 1, 1024),
		need(slices.Contains([]string{Standard, Raw, Temporal}, s.Distance), "distance", s.Distance, "standard, raw or temporal"),
		need(positive(s.Temperature), "temperature", s.Temperature, "positive"),
	)
}

// resolve fills in the defaults that depend on the method and the environment.
func (s Settings) resolve(env *environment.Copies) (Settings, error) {
	inputs, outputs := env.Observation.Size, env.Action.Outputs()
	s.MaxSteps = cmp.Or(s.MaxSteps, env.MaxSteps, 1000)
	if env.MaxSteps > 0 {
		s.MaxSteps = min(s.MaxSteps, env.MaxSteps)
	}
	if s.Method == MOTO {
		if inputs+outputs > widestMOTO {
			return s, fmt.Errorf("MOTO takes at most %d numbers in an observation and an action together, and this environment has %d. Use --method papi", widestMOTO, inputs+outputs)
		}
		s.KL, s.EntropyStep = cmp.Or(s.KL, moto.Defaults().KL), cmp.Or(s.EntropyStep, moto.Defaults().EntropyStep)
		s.Steps, s.Episodes = 0, cmp.Or(s.Episodes, moto.Rollouts(inputs, outputs))
		least := moto.LeastRollouts(inputs, outputs)
		if s.Pool { // Each step's own states must still span the observation.
			least = 2 * inputs
		}
		if s.Episodes < least {
			return s, fmt.Errorf("--episodes is %d, but MOTO needs at least %d to fit this environment", s.Episodes, least)
		}
	} else {
		s.KL, s.EntropyStep = cmp.Or(s.KL, papi.Defaults().KL), cmp.Or(s.EntropyStep, 0.0075)
	}
	return s, s.checkSize(s.quota(), env.Environment)
}

// checkSize refuses a quota whose episodes might not fit in memory.
func (s Settings) checkSize(quota environment.Quota, env trained.Environment) error {
	const overhead = 8 // a step's reward, advantage and slice headers
	width := env.Observation.Size + env.Action.Outputs() + overhead
	if s.Method == Experts {
		width += s.Experts
	}
	steps := float64(quota.Steps) + float64(max(s.Envs, quota.Episodes))*float64(quota.MaxSteps)
	if numbers := steps * float64(width); numbers > mostNumbers {
		return fmt.Errorf("one batch of episodes could hold %.3g numbers, and the limit is %.3g. Lower --max-steps (%d), --envs, --steps, --episodes or --evaluate", numbers, float64(mostNumbers), quota.MaxSteps)
	}
	return nil
}

func (s Settings) quota() environment.Quota {
	return environment.Quota{Steps: s.Steps, Episodes: s.Episodes, MaxSteps: s.MaxSteps}
}

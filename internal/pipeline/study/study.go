// Package study is the contract between explain, which asks the questions that
// take a model's log to answer, and risk, which answers them: what a question
// is, how its result is stored, and for how long that result will do.
package study

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/jobs"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/pkg/api"
)

// A Kind is a sort of study.
type Kind string

const (
	Trust   Kind = "trust"
	Modes   Kind = "modes"
	Agents  Kind = "agents"
	Run     Kind = "run"
	Compare Kind = "compare"
	Actions Kind = "actions"
	Rules   Kind = "rules"
	Repair  Kind = "repair"
	Guard   Kind = "guard"
)

// IsView reports whether the dashboard keeps such a study on show. An earlier result then stands in while a new one is worked out.
func (k Kind) IsView() bool { return k == Trust || k == Modes || k == Agents || k == Run }

// A Question holds all that a study depends on, besides its model. Options have their defaults spelled out.
type Question struct {
	Kind     Kind              `json:"kind"`
	Agent    string            `json:"agent,omitempty"`
	Baseline string            `json:"baseline,omitempty"` // that Agent is compared with
	Lead     int               `json:"lead,omitempty"`
	Mean     []string          `json:"mean,omitempty"`
	Rules    api.RuleOptions   `json:"rules,omitzero"`
	Repair   api.RepairOptions `json:"repair,omitzero"`
}

// name is that of the question's result. It holds none of the user's text.
func (q Question) name() string {
	encoded, _ := json.Marshal(q) // checked options are finite
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%s-%d-%x", q.Kind, resultFormat, sum[:12])
}

// A Version is a model at one moment.
type Version struct {
	Generation uint64 `json:"generation"`
	Position   uint64 `json:"position"`
	// Forecast is the last position that its forecast has learned from, or 0 if it has none yet.
	Forecast uint64 `json:"forecast"`
	// Transitions counts those that were only monitored too.
	Transitions int64 `json:"transitions"`
}

// VersionOf names a version of a model that is in memory.
func VersionOf(v *replica.Version) Version {
	version := Version{Generation: v.Generation, Position: v.Reached.Position, Transitions: v.Summary.Transitions + v.Summary.Monitored}
	if v.Published != nil {
		version.Forecast = v.Published.Grown
	}
	return version
}

// A Request is the data of a study's job.
type Request struct {
	Question Question `json:"question"`
	Seen     Version  `json:"seen"` // by the replica that asks
}

// smallValues is the most values, one for each feature of each state, in the log of a small study.
const smallValues = 500_000

// Job returns the job for a model with so many features. Views have a lane of
// their own, so that an open dashboard does not hold up the other questions.
func (r Request) Job(id string, features int) (jobs.Job, error) {
	job := jobs.Job{Model: id, Lane: "log", Size: jobs.Large, Key: fmt.Sprint(r.Question.name(), "-", r.Seen.Generation)}
	if r.Question.Kind.IsView() {
		job.Lane = "views"
	}
	if r.Seen.Transitions*int64(features) <= smallValues {
		job.Size = jobs.Small
	}
	var err error
	job.Data, err = json.Marshal(r)
	return job, err
}

const (
	// restRatio is how many times as long as a result took it is left alone
	// afterwards, which bounds the share of the CPU that a client who keeps asking takes.
	restRatio = 10
	// failureLife is how long a study that has failed is not run again.
	failureLife = time.Minute
)

// A Result is what a study has found, or why it has found nothing.
type Result struct {
	Header
	Answer  json.RawMessage
	Account []byte // the encoded account of an Actions study
}

// A Header says where a result comes from.
type Header struct {
	Version
	Started time.Time  `json:"started"`
	Ended   time.Time  `json:"ended"`
	Error   *api.Error `json:"error,omitempty"`
}

// Outdated reports whether the model has changed since the result was worked out. Only rules and comparisons do without its forecast.
func (h Header) Outdated(r Request) bool {
	return h.Position < r.Seen.Position || r.Question.Kind != Rules && r.Question.Kind != Compare && h.Forecast < r.Seen.Forecast
}

// Applies reports whether the result can be shown at all. A rebuild may have changed what its numbers mean.
func (h Header) Applies(r Request) bool { return h.Generation >= r.Seen.Generation }

// Serves reports whether the result will do for a request, so that no study need be run.
// A model that is fed all the time would otherwise never have an answer, or have the CPU busy for good.
func (h Header) Serves(r Request, now time.Time) bool {
	age := now.Sub(h.Ended)
	switch {
	case !h.Applies(r):
		return false
	case h.Error != nil && h.Error.Code != api.UnsuitedLog && h.Error.Code != api.EmptyModel: // those two are answers
		return age < failureLife
	case !h.Outdated(r):
		return true
	}
	grownByATenth := 10*(r.Seen.Transitions-h.Transitions) >= h.Transitions
	standsIn := r.Question.Kind.IsView() && h.Error == nil
	return age < restRatio*h.Ended.Sub(h.Started) && (standsIn || !grownByATenth)
}

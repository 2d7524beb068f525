package api

// A Summary describes a model.
type Summary struct {
	Features []string `json:"features"` // logged, then derived
	Epsilon  float64  `json:"epsilon"`
	Discrete bool     `json:"discrete"`

	// What the graph has learned. Failures counts fatal ends and states that match the risky rule.
	Transitions   int64 `json:"transitions"`
	Episodes      int64 `json:"episodes"`
	FatalEpisodes int64 `json:"fatal_episodes"`
	Failures      int64 `json:"failures"`

	Nodes      int   `json:"nodes"`
	Edges      int64 `json:"edges"`
	FatalNodes int   `json:"fatal_nodes"`
	RiskyNodes int   `json:"risky_nodes"`

	Counts
	Rejected  int64 `json:"rejected_batches"`
	Unmerged  int64 `json:"unmerged_transitions"` // sent to be learned, and not in the graph
	Monitored int64 `json:"monitored_transitions"`

	// Forecast is nil until one has been fitted, which takes a failure.
	Forecast *Forecast `json:"forecast"`
	// Alerting is the threshold of an agent that has none of its own yet.
	Alerting Level         `json:"alerting"`
	Agents   []AgentReport `json:"agents"`

	// Damage lists the signs that a producer records wrongly. Each is among the Warnings too.
	Damage   []Damage `json:"damage"`
	Warnings []string `json:"warnings"`
	// Version is the stream position of the last batch that the graph has learned from.
	Version uint64 `json:"version"`
}

// Counts says what was irregular in a model's log.
type Counts struct {
	// Duplicates counts batches that were sent again, and ignored.
	Duplicates int64 `json:"duplicates"`
	// Gaps counts sequence numbers that a producer has skipped and not sent since.
	Gaps int64 `json:"gaps"`
	// Fragments counts segments that neither start an episode at step 0 nor continue one.
	Fragments int64 `json:"fragments"`
}

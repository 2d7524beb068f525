package api

// A ForecastKind says where a forecast's risks come from.
type ForecastKind string

const (
	Networks ForecastKind = "networks"
	// Chain is the Markov chain of a discrete model's steps.
	Chain ForecastKind = "chain"
)

// A Forecast describes one fit of a model's forecast, which never changes.
type Forecast struct {
	// ID is a digest of all that decides its risks.
	ID string `json:"id"`
	// Position is the stream position up to which the log was read for it.
	Position uint64       `json:"position"`
	Kind     ForecastKind `json:"kind"`

	Features []string `json:"features"` // logged, then derived
	// Importance is each feature's share in the forecast. It is 0 for one that the forecast does not use.
	Importance []float64 `json:"importance"`
	Causes     []string  `json:"causes"`
	// Horizon is the number of steps that a risk is for, and Horizons are those of the whole curve.
	Horizon  int   `json:"horizon"`
	Horizons []int `json:"horizons"`
	History  int   `json:"history"`

	// Learned counts the episodes that it was fitted to. HeldOut counts those of them
	// that some members left out, so that these could judge them as new.
	Learned EpisodeCounts `json:"learned"`
	HeldOut EpisodeCounts `json:"held_out"`
	// Scores is nil unless failures and survivals were both held out.
	Scores   *ForecastScores `json:"scores"`
	Alerting Level           `json:"alerting"`
}

// EpisodeCounts counts some of a log's episodes.
type EpisodeCounts struct {
	Episodes       int64 `json:"episodes"`
	FailedEpisodes int64 `json:"failed_episodes"`
	Transitions    int64 `json:"transitions"`
}

// ForecastScores say how well held-out states were judged, at the model's horizon.
// Each was judged by part of the ensemble, so the whole tends to do a little better.
type ForecastScores struct {
	AveragePrecision float64 `json:"average_precision"`
	AUROC            float64 `json:"auroc"`
	LogLoss          float64 `json:"log_loss"`
	// BaseRate is the share of those states that a failure followed.
	BaseRate float64 `json:"base_rate"`
}

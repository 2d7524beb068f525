package analysis

import (
	"context"

	"github.com/brink-rl/brink/internal/dashboard"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/model"
)

// sections add the data of further views to report.html. A file adds its own with
//
//	func init() { sections = append(sections, mySection) }
//
// A section that has nothing to say of a log stores that as its answer: an error ends the run.
var sections []func(context.Context, *Draft) error

// A Draft is a report that is being filled.
type Draft struct {
	*dashboard.Report
	Job   Job
	Model *model.Model
	// Log is the learned log, followed by the explained episodes in the mode
	// episode.Monitor. ledger.Runs gives its episodes the ordinals that the views use.
	Log episode.Source
	// Shown holds the ordinals of the episodes that the report can show step by step.
	Shown map[int64]bool
}

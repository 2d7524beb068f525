package study

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/spec"
)

// Subject returns a model's episodes that its stream still holds, given the
// stream's first position. It takes the slice over. The caller sets Read.
func Subject(schema *spec.Schema, episodes []ledger.Episode, first uint64, between view.Between) view.Subject {
	return view.Subject{
		Schema:   schema,
		Episodes: slices.DeleteFunc(episodes, func(e ledger.Episode) bool { return e.Positions[0] < first }),
		Holding:  between.Holding,
	}
}

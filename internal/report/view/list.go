package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
)

// A Filter chooses a page of episodes. An empty field lets all through.
type Filter struct {
	Search string // a part of the name, in any letter case
	Agent  string // or api.Unnamed
	End    string // in any letter case
	// Sort is one of Sorts, with a "-" before it for the largest first. The default is the latest first.
	Sort          string
	Offset, Limit int
}

// Sorts are the orders that episodes can be listed in.
var Sorts = map[string]func(a, b ledger.Episode) int{
	"ordinal": func(a, b ledger.Episode) int { return cmp.Compare(a.Ordinal, b.Ordinal) },
	"steps":   func(a, b ledger.Episode) int { return cmp.Compare(a.Steps, b.Steps) },
	"return":  func(a, b ledger.Episode) int { return cmp.Compare(a.Return, b.Return) },
}

// A Listing is a page of episodes.
type Listing struct {
	Episodes []ledger.Episode `json:"episodes"`
	Matching int              `json:"matching"`
	// LastSteps says, by ordinal, when the running ones last had a step. Only a server sets it.
	LastSteps map[int64]time.Time `json:"last_steps,omitempty"`
	// Recorded and Agents are of all episodes, whatever the filter.
	Recorded int      `json:"recorded"`
	Agents   []string `json:"agents"`
}

// List returns the page of episodes that a filter chooses.
func (s Subject) List(f Filter) Listing {
	search, agents := strings.ToLower(f.Search), map[string]bool{}
	matching := where(s.Episodes, func(e ledger.Episode) bool {
		agents[e.Agent] = true
		return (f.Agent == "" || api.IsAgent(f.Agent, e.Agent)) && (f.End == "" || strings.EqualFold(e.End.String(), f.End)) && strings.Contains(strings.ToLower(e.Name), search)
	})
	by, falling := strings.CutPrefix(cmp.Or(f.Sort, "-ordinal"), "-")
	slices.SortFunc(matching, func(a, b ledger.Episode) int { return cmp.Or(Sorts[by](a, b), cmp.Compare(a.Ordinal, b.Ordinal)) })
	if falling {
		slices.Reverse(matching)
	}
	page := matching[min(f.Offset, len(matching)):]
	return Listing{
		Episodes: append([]ledger.Episode{}, page[:min(f.Limit, len(page))]...), Matching: len(matching),
		Recorded: len(s.Episodes), Agents: append([]string{}, slices.Sorted(maps.Keys(agents))...),
	}
}

package api

import "github.com/brink-rl/brink/pkg/episode"

// A Log says how much of a log file a model holds: its first episodes, each
// to its end unless it is listed as unfinished.
type Log struct {
	Producer string `json:"producer"`
	Sequence uint64 `json:"sequence"` // of its last batch
	// Start, Digest and Episodes are those of the last batch's bookmark.
	Start    uint64 `json:"start"`
	Digest   uint64 `json:"digest"`
	Episodes uint64 `json:"episodes"`
	// Versions lists the digests that the whole file has had.
	Versions   []uint64     `json:"versions"`
	Unfinished []Unfinished `json:"unfinished"`
}

// Unfinished says where an episode stands that may go on.
type Unfinished struct {
	Name  string      `json:"episode"`
	Step  int64       `json:"step"`  // of its last state
	State uint64      `json:"state"` // its episode.HashState
	End   episode.End `json:"end"`   // unless it is open, what the cut was taken for
}

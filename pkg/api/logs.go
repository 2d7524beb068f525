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
	Cause string      `json:"cause,omitempty"`
}

// MaxComparisonBytes limits a Comparison, which takes about 32 bytes for each episode.
const MaxComparisonBytes = 32 << 20

// An Outline stands for a log when it is compared with others. It holds only
// hashes, as little-endian 64-bit numbers; pkg/episode/README.md defines them.
type Outline struct {
	// Episodes has three for each episode: of its first state, of its states, and of all its steps and its end.
	Episodes []byte `json:"episodes"`
	// Transitions has the smallest hashes of transitions, ascending. The lowest bit marks one that occurs twice.
	Transitions []byte `json:"transitions"`
	// Fractions is set if some state holds a value that is no whole number.
	Fractions bool `json:"fractions"`
	// Follows is set where the log has lost its beginning, as a ring buffer does, and goes on from a held one.
	Follows *Follows `json:"follows,omitempty"`
}

// Follows claims that a log's episodes From up to To are the last whole ones of a held log.
type Follows struct {
	Producer string `json:"producer"`
	From     int    `json:"from"`
	To       int    `json:"to"`
}

// A Comparison asks which of a model's logs some others overlap.
type Comparison struct {
	Logs []Outline `json:"logs"`
	// Except lists the producers of held logs that these are known to equal or to go on from.
	Except []string `json:"except,omitempty"`
	// Monitored compares with the logs that were only monitored, in place of those that were learned.
	Monitored bool `json:"monitored,omitempty"`
}

// Overlaps answers a Comparison.
type Overlaps struct {
	Compared int       `json:"compared"` // held logs
	Overlaps []Overlap `json:"overlaps"`
	// Stems lists the held logs that may be a beginning of one, cut inside a row.
	Stems []Stem `json:"stems"`
}

// An Overlap says that a log shares steps with a held one.
type Overlap struct {
	Log         int    `json:"log"` // its index in the Comparison
	Producer    string `json:"producer"`
	Agent       string `json:"agent"`
	Transitions int64  `json:"transitions"` // of the held log
}

// A Stem describes a held log's last episode without its last state. The
// episodes before it equal the first ones of the log that was compared.
type Stem struct {
	Overlap
	Episode int    `json:"episode"` // its index
	Path    uint64 `json:"path"`    // the hash of those states
	// Telling is set if so long a match cannot be chance.
	Telling bool `json:"telling"`
}

// Forget names what a model is to forget. Exactly one of the first three is set.
type Forget struct {
	Producers []string `json:"producers,omitempty"`
	Agent     string   `json:"agent,omitempty"`
	// Log is the name that a log file had when it was loaded, without its folder.
	Log string `json:"log,omitempty"`
	// FromRemainder accepts that a trimmed model also forgets what its stream has lost.
	FromRemainder bool `json:"from_remainder,omitempty"`
}

// MonitorSuffix ends the producers of logs that are only monitored. To monitor
// a log is not to learn it, so neither makes the other a repeat.
const MonitorSuffix = "-monitor"

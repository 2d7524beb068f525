package overlap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// Held has the outlines of the logs in a model's stream. It must be made by NewHeld.
type Held struct {
	ledger     *ledger.Ledger
	logs       []*heldLog // in the order in which they began
	byProducer map[string]*heldLog
}

type heldLog struct {
	Outliner
	producer, agent string
}

// NewHeld returns a Held that stands before a stream's first batch.
func NewHeld() *Held { return &Held{ledger: ledger.New(), byProducer: map[string]*heldLog{}} }

// Add takes the stream's next batch, which must have passed its check.
func (h *Held) Add(position uint64, batch *episode.Batch) {
	if !strings.HasPrefix(batch.Producer, episode.LoadPrefix) {
		return
	}
	if runs, _ := h.ledger.Admit(position, batch); runs == nil {
		return
	}
	log := h.byProducer[batch.Producer]
	if log == nil {
		log = &heldLog{producer: batch.Producer, agent: batch.Agent}
		h.logs, h.byProducer[batch.Producer] = append(h.logs, log), log
	}
	for i := range batch.Segments {
		log.Add(&batch.Segments[i])
	}
}

// Compare returns the held logs that the given ones overlap. An error says what is wrong with the request.
func (h *Held) Compare(c api.Comparison) (api.Overlaps, error) {
	logs := make([]outline, len(c.Logs))
	for i, encoded := range c.Logs {
		var err error
		if logs[i], err = decode(encoded); err != nil {
			return api.Overlaps{}, fmt.Errorf("logs[%d]: %w", i, err)
		}
	}
	held := h.candidates(c)
	if len(logs) == 0 {
		return api.Overlaps{Compared: len(held), Overlaps: []api.Overlap{}, Stems: []api.Stem{}}, nil
	}
	outlines := make([]outline, len(held))
	for i, log := range held {
		outlines[i] = log.outline()
	}

	answer := api.Overlaps{Compared: len(held), Overlaps: []api.Overlap{}, Stems: stems(logs, held)}
	for _, p := range overlapping(logs, outlines) {
		answer.Overlaps = append(answer.Overlaps, held[p.held].overlap(p.log))
	}
	for i, encoded := range c.Logs {
		if claim := encoded.Follows; claim != nil {
			if log := h.byProducer[claim.Producer]; log != nil && !log.endsWith(logs[i], *claim) {
				answer.Overlaps = append(answer.Overlaps, log.overlap(i))
			}
		}
	}
	return answer, nil
}

func (h *Held) candidates(c api.Comparison) []*heldLog {
	excepted := map[string]bool{}
	for _, producer := range c.Except {
		excepted[producer] = true
	}
	return slices.DeleteFunc(slices.Clone(h.logs), func(log *heldLog) bool {
		return excepted[log.producer] || strings.HasSuffix(log.producer, api.MonitorSuffix) != c.Monitored
	})
}

func (l *heldLog) overlap(log int) api.Overlap {
	return api.Overlap{Log: log, Producer: l.producer, Agent: l.agent, Transitions: l.steps}
}

// endsWith checks a claim. The held log's first episode is left out, since it may have lost its beginning too.
func (l *heldLog) endsWith(log outline, claim api.Follows) bool {
	if claim.From < 0 || claim.To > len(log.marks) {
		return false
	}
	at := len(l.marks) - 1
	if l.last.mayGoOn {
		at--
	}
	for i := claim.To - 1; i >= claim.From && at > 0; i, at = i-1, at-1 {
		if log.marks[i].content != l.marks[at].content {
			return false
		}
	}
	return true
}

// stems returns the held logs whose whole episodes a log begins with, and whose
// last state may be all that differs: a row that was cut inside a number reads as another state.
func stems(logs []outline, held []*heldLog) []api.Stem {
	// A stem is found by its whole episodes and, unless that is its last state too, the next state.
	type key struct{ episodes, start uint64 }
	byKey := map[key][]*heldLog{}
	for _, h := range held {
		last := len(h.marks) - 1
		// A last state that differs is how discrete episodes usually end differently.
		if !h.last.mayGoOn && (!h.fractions || last == 0) {
			continue
		}
		var k key
		for i, m := range h.marks[:last] {
			k.episodes += placed(m.content, uint64(i))
		}
		if h.last.states > 1 {
			k.start = h.marks[last].start
		}
		if len(byKey[k]) < common {
			byKey[k] = append(byKey[k], h)
		}
	}
	found := []api.Stem{}
	for i, log := range logs {
		var episodes uint64
		for e, m := range log.marks {
			for _, h := range slices.Concat(byKey[key{episodes, m.start}], byKey[key{episodes, 0}]) {
				const tellingStates = 8
				telling := h.fractions && (e > 0 || h.last.states > tellingStates)
				found = append(found, api.Stem{Overlap: h.overlap(i), Episode: e, Path: h.last.stem, Telling: telling})
			}
			episodes += placed(m.content, uint64(e))
		}
	}
	return found
}

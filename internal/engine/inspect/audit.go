package inspect

import (
	"maps"

	"github.com/brink-rl/brink/internal/damage"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// These bound the memory and the time that audits take.
const (
	mostAudits   = 32
	mostFeatures = 64     // a state's first
	auditSteps   = 20_000 // after which an audit makes room for the next
	// Audits may follow firstSteps, and one in every stepsEarning of the log's steps.
	firstSteps, stepsEarning = 40_000, 32
	// An audit ends once its episode has been silent for so many of the log's steps.
	patience = 2_000_000
)

// audits runs the checks that files get on some of each producer's episodes, one episode at a time.
type audits struct {
	schema     *spec.Schema
	ledger     *ledger.Ledger
	byProducer map[string]*producerAudit
	clock      int64 // the log's steps
	followed   int64 // how many of them
}

type producerAudit struct {
	watcher  *damage.Watcher
	coverage dataset.Coverage
	raised   map[string]bool // by kind

	current         *dataset.Episode // or nil; its states are placeholders
	episodes, steps int
	judgeAt         int   // episodes
	heard           int64 // the clock at its last run
}

func (a *audits) watch(batch *episode.Batch, runs []ledger.Run) {
	audit := a.byProducer[batch.Producer]
	for _, run := range runs {
		a.clock += int64(run.Steps())
		if audit != nil && audit.current != nil && audit.current.Ordinal == run.Ordinal {
			a.follow(audit, run)
			continue
		}
		if run.FirstStep != 0 || run.Continues || a.followed > firstSteps+a.clock/stepsEarning {
			continue
		}
		if audit == nil {
			audit = a.begin(batch.Producer)
		}
		if audit != nil && audit.steps < auditSteps && (audit.current == nil || a.clock-audit.heard > patience) {
			audit.current = &dataset.Episode{Ordinal: run.Ordinal, Segment: episode.Segment{States: episode.Rows{Width: 1, Values: []float32{0}}}}
			a.follow(audit, run)
		}
	}
	if audit == nil {
		return
	}
	isOver := audit.steps >= auditSteps
	if isOver || audit.episodes >= audit.judgeAt {
		a.judge(audit, batch)
	}
	if isOver {
		delete(a.byProducer, batch.Producer)
	}
}

// begin returns a new audit, or nil if there is no room for one.
func (a *audits) begin(producer string) *producerAudit {
	if len(a.byProducer) == mostAudits {
		// A producer that has finished, as a file has, would otherwise keep its place.
		maps.DeleteFunc(a.byProducer, func(_ string, audit *producerAudit) bool {
			silence := a.clock - audit.heard
			return silence > patience || audit.current == nil && silence > auditSteps
		})
	}
	if len(a.byProducer) == mostAudits {
		return nil
	}
	const fewestEpisodes = 5
	features := a.schema.Settings().Features
	audit := &producerAudit{watcher: damage.New(features[:min(len(features), mostFeatures)]), raised: map[string]bool{}, judgeAt: fewestEpisodes}
	a.byProducer[producer] = audit
	return audit
}

func (a *audits) follow(audit *producerAudit, run ledger.Run) {
	audit.watcher.Watch(narrowed(run.Segment))
	audit.heard = a.clock
	audit.steps += run.Steps()
	a.followed += int64(run.Steps())

	e := audit.current
	for _, failure := range a.schema.FindFailures(run.Segment) {
		failure.At += e.Steps()
		e.Failures = append(e.Failures, failure)
	}
	e.States.Values = append(e.States.Values, make([]float32, run.Steps())...)
	if run.End != episode.Open {
		e.End = run.End
		audit.coverage.Add(e, a.schema.Settings().Horizon)
		audit.current = nil
		audit.episodes++
	}
}

// narrowed returns a segment with at most mostFeatures in a state.
func narrowed(s *episode.Segment) *episode.Segment {
	if s.States.Width <= mostFeatures {
		return s
	}
	narrow := *s
	narrow.States = episode.Rows{Width: mostFeatures, Values: make([]float32, 0, mostFeatures*s.States.Len())}
	for i := range s.States.Len() {
		narrow.States.Values = append(narrow.States.Values, s.States.Row(i)[:mostFeatures]...)
	}
	return &narrow
}

// judge notes what an audit shows, and takes back what it showed only earlier.
func (a *audits) judge(audit *producerAudit, batch *episode.Batch) {
	audit.judgeAt = audit.episodes + 1 + audit.episodes/16
	signs := map[string]string{api.Jumps: audit.watcher.Jumps(), api.Padding: audit.watcher.Padding(), api.FewSurvivals: ""}
	if audit.coverage.TooFewSurvivals() {
		signs[api.FewSurvivals] = audit.coverage.String() + ". If those episodes ended well, send them as safe: see --safe, or a recorder's safe="
	}
	for kind, message := range signs {
		if message != "" || audit.raised[kind] {
			a.ledger.Note(api.Damage{Producer: batch.Producer, Agent: batch.Agent, Kind: kind, Message: message})
		}
		audit.raised[kind] = message != ""
	}
}

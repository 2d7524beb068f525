package services

import (
	"errors"
	"fmt"
	"testing"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// lenient leaves room above the threshold, since these walks often come near the edge and survive.
var lenient = api.Settings{Settings: spec.Settings{FalseAlarmRate: 0.4}}

// alertsThrough returns the place of each alert, up to the first of the given episode.
func (p *pipeline) alertsThrough(last string) (places []string) {
	done := errors.New("done")
	err := p.model.Watch(p.ctx, 0, func(a api.Alert) error {
		if places = append(places, fmt.Sprint(a.Episode, ":", a.Step)); a.Episode == last {
			return done
		}
		return nil
	})
	if !errors.Is(err, done) {
		p.Fatalf("after the alerts %v: %v", places, err)
	}
	return places
}

func TestMonitoringLearnsOnlyIfAsked(t *testing.T) {
	p := newPipeline(t, lenient)
	trained := p.settle(episode.Learn, walks(1, stategraph.SampleSize)...)
	watched := p.settle(episode.Monitor, excursions("a", 2))
	equal(t, "transitions learned and monitored", [2]int64{watched.Transitions, watched.Monitored}, [2]int64{trained.Transitions, 79})
	equal(t, "the version", watched.Version, trained.Version)
	both := p.settle(episode.MonitorAndLearn, excursions("b", 1))
	equal(t, "transitions learned and monitored", [2]int64{both.Transitions, both.Monitored}, [2]int64{trained.Transitions + 39, 79 + 39})
	p.send(episode.Learn, excursions("unwatched", 1))
	p.settle(episode.Monitor, excursions("end", 1))

	equal(t, "the alerts", p.alertsThrough("end"), []string{"a:30", "a:70", "b:30", "end:30"})
	p.checkEqualsReplay()
}

func TestAnAgentThatFollowsALoadAtOnceIsScoredOnAllOfIt(t *testing.T) {
	p := newPipeline(t, lenient)
	p.graph.stop()
	loaded := p.send(episode.Learn, walks(1, stategraph.SampleSize)...)
	p.send(episode.Monitor, excursions("a", 1))
	p.graph.start()

	equal(t, "the alerts", p.alertsThrough("a"), []string{"a:30"})
	raised := must(p.model.Alerts(p.ctx, 1))[0]
	if raised.CalibratedOn != api.OnTraining || raised.Risk <= raised.Threshold || raised.Explanation.Version != loaded {
		t.Errorf("the alert is %+v", raised)
	}
}

func TestCalibrationFollowsALoadAndChangesNoAnswer(t *testing.T) {
	p := newPipeline(t, lenient)
	loaded, answers := p.settle(episode.Learn, walks(1, stategraph.SampleSize)...), p.explain()
	p.graph.stop()
	p.graph.start()
	calibrated := p.calibrated()
	equal(t, "the threshold's basis", calibrated.Alerting.CalibratedOn, api.OnTraining)
	equal(t, "the generation", calibrated.Generation, loaded.Generation)
	equal(t, "the answers", p.explain().Explanations, answers.Explanations)
}

func (p *pipeline) loseJournal() {
	p.graph.stop()
	testbed.Check(p, p.store.Delete(p.ctx, envelope.GraphJournal(must(p.bus.Find(p.ctx, "m")).ID)))
	p.graph.start()
}

func TestAnExcursionAlertsOnceWhateverHappensDuringIt(t *testing.T) {
	for name, upset := range map[string]func(*pipeline){
		"a restart": func(p *pipeline) {
			p.graph.stop()
			p.graph.start()
		},
		"a rebuild": func(p *pipeline) {
			must(p.model.Wait(p.ctx, must(p.model.Rebuild(p.ctx, api.Changes{"epsilon": 0.2})).Position))
		},
		"a lost journal": (*pipeline).loseJournal,
		"a journal lost later": func(p *pipeline) {
			id := must(p.bus.Find(p.ctx, "m")).ID
			testbed.Eventually(p, "the alert stream to mark the last batch as scored", func() error {
				if !must(p.bus.Alerts(id).Publisher(p.ctx)).Done(must(p.bus.Log(id).State(p.ctx)).Last) {
					return errors.New("it has not")
				}
				return nil
			})
			p.loseJournal()
		},
		"a lost reply": func(p *pipeline) { p.loseReplies.Store(1) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, lenient)
			p.send(episode.Learn, walks(1, 8000)...)
			flight, pilot := excursions("a", 2), p.model.Producer("pilot")
			pilot.Mode = episode.Monitor
			testbed.Check(t, pilot.Send(p.ctx, flight.Slice(0, 33)))
			p.alertsThrough("a")
			must(p.model.Wait(p.ctx, pilot.Position()))

			upset(p)
			testbed.Check(t, pilot.Send(p.ctx, flight.Slice(33, flight.Steps())))
			p.send(episode.Monitor, excursions("end", 1))
			equal(t, "the alerts", p.alertsThrough("end"), []string{"a:30", "a:70", "end:30"})
		})
	}
}

package services

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/engine/alert"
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

func (p *pipeline) id() string { return must(p.bus.Find(p.ctx, "m")).ID }

// lose deletes a journal while its service is stopped.
func (p *pipeline) lose(service *worker, journal func(id string) string) {
	service.stop()
	testbed.Check(p, p.store.Delete(p.ctx, journal(p.id())))
	service.start()
}

func TestAlertsGoOnWhileGraphIsAway(t *testing.T) {
	p := newPipeline(t, lenient)
	p.send(episode.Learn, walks(1, 8000)...)
	p.settle(episode.Monitor, excursions("a", 1))
	p.graph.stop()
	p.send(episode.Learn, walks(2, 100)...)
	p.send(episode.Monitor, excursions("b", 1))
	equal(t, "the alerts", p.alertsThrough("b"), []string{"a:30", "b:30"})
}

func TestAnAgentsThresholdIsWorkedOutAgainForEachForecast(t *testing.T) {
	p := newPipeline(t, lenient)
	p.settle(episode.Learn, walks(1, 3000)...)
	watched := walks(2, 6000)
	before := p.settle(episode.Monitor, watched...).Agents[0]
	refitted := p.settle(episode.Learn, walks(3, 6000)...)
	after := p.statusWhen("the next threshold", func(s api.Status) bool { return s.Agents[0].Threshold != before.Threshold }).Agents[0]
	equal(t, "the tally", after.Tally, before.Tally)

	var peaks []float64
	for _, s := range watched {
		answer := must(p.model.Explain(p.ctx, api.Query{States: s.States.Slice(0, s.Steps())}))
		equal(t, "the forecast that answers", answer.Forecast, refitted.Forecast.ID)
		if s.End == episode.Safe {
			peaks = append(peaks, *slices.MaxFunc(answer.Explanations, func(a, b api.Explanation) int { return cmp.Compare(*a.Risk, *b.Risk) }).Risk)
		}
	}
	want, _ := alert.Threshold(peaks, lenient.FalseAlarmRate)
	equal(t, "the level", after.Level, api.Level{Threshold: want, CalibratedOn: api.OnAgent, Episodes: len(peaks)})
}

func TestAModelWithoutAForecastSaysThatItCannotAlert(t *testing.T) {
	p := newPipeline(t, lenient)
	status := p.settle(episode.Monitor, walks(1, 1000)...)
	if len(status.Warnings) != 1 || !strings.Contains(status.Warnings[0], "no alert can be raised") {
		t.Errorf("the warnings are %q", status.Warnings)
	}
}

func TestTheWidestStatesAreMonitored(t *testing.T) {
	p := newPipeline(t, lenient)
	const width = 1024
	settings, random := lenient, rand.New(rand.NewPCG(1, 1))
	for i := range width {
		settings.Features = append(settings.Features, fmt.Sprint("f", i))
	}
	widen := func(episodes ...episode.Segment) []episode.Segment {
		for i, s := range episodes {
			episodes[i].States = episode.Rows{Width: width}
			for xy := range slices.Chunk(s.States.Values, 2) {
				for f := range width {
					episodes[i].States.Values = append(episodes[i].States.Values, xy[min(f/8, 1)]+0.01*random.Float32())
				}
			}
		}
		return episodes
	}
	testbed.Check(t, p.model.Delete(p.ctx))
	must(p.model.Create(p.ctx, settings))
	for _, s := range widen(walks(1, 1500)...) {
		p.send(episode.Learn, s)
	}
	p.settle(episode.Monitor, widen(excursions("a", 1))...)
	if alerts := must(p.model.Alerts(p.ctx, 10)); len(alerts) != 1 || len(alerts[0].Explanation.Direction) != width {
		t.Errorf("%d alerts were raised", len(alerts))
	}
}

func TestAnExcursionAlertsOnceWhateverHappensDuringIt(t *testing.T) {
	for name, upset := range map[string]func(*pipeline){
		"a restart": func(p *pipeline) {
			p.risk.stop()
			p.risk.start()
		},
		"a refit": func(p *pipeline) { p.settle(episode.Learn, walks(2, 2000)...) },
		"a rebuild": func(p *pipeline) {
			must(p.model.Wait(p.ctx, must(p.model.Rebuild(p.ctx, api.Changes{"epsilon": 0.2})).Position))
		},
		"a lost graph journal": func(p *pipeline) { p.lose(&p.graph, envelope.GraphJournal) },
		"a lost journal":       func(p *pipeline) { p.lose(&p.risk, envelope.MonitorJournal) },
		"a journal lost later": func(p *pipeline) {
			id := p.id()
			testbed.Eventually(p, "the alert stream to mark the last batch as scored", func() error {
				if !must(p.bus.Alerts(id).Publisher(p.ctx)).Done(must(p.bus.Log(id).State(p.ctx)).Last) {
					return errors.New("it has not")
				}
				return nil
			})
			p.lose(&p.risk, envelope.MonitorJournal)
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

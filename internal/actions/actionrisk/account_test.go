package actionrisk_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// corridor has a way out at 0. From 5 on it slides to a fall at 9, whatever the agent does.
// Action 1 steps towards the slide and 0 away; 2, which is all but never taken, waits.
func corridor(jitter float32) experiencetest.World {
	return experiencetest.World{
		Start: func(*rand.Rand) []float32 { return []float32{3} }, Limit: 200,
		Act: func(r *rand.Rand, _ []float32) (float32, []float32) {
			if r.IntN(2000) == 0 {
				return 2, nil
			}
			return float32(r.IntN(2)), nil
		},
		Step: func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
			x := move(int(s[0]+0.5), int(action))
			return []float32{float32(x) + jitter*r.Float32()}, map[int]episode.End{0: episode.Safe, 9: episode.Fatal}[x]
		},
	}
}

func move(x, action int) int {
	if x >= 5 {
		return x + 1
	}
	return x + []int{-1, 1, 0}[action]
}

// trueRisk is the naive twin: the chance of the fall within so many steps, by recursion.
func trueRisk(x, steps int) float64 {
	switch {
	case x == 9:
		return 1
	case x == 0 || steps == 0:
		return 0
	}
	return (trueRisk(move(x, 0), steps-1) + trueRisk(move(x, 1), steps-1)) / 2
}

const horizon = 10

type built struct {
	*actionrisk.Account
	t        *testing.T
	log      *experience.Log
	forecast *forecast.Forecast
}

func build(t *testing.T, batch *episode.Batch) built {
	t.Helper()
	log, f := experiencetest.Load(t, batch), experiencetest.Forecast(t, batch, horizon)
	account, err := actionrisk.New(t.Context(), log, f, 0)
	if err != nil {
		t.Fatal(err)
	}
	return built{account, t, log, f}
}

func (b built) answers(states ...float32) []api.ActionAnswer {
	b.t.Helper()
	answers, err := b.Answers(b.t.Context(), episode.Rows{Width: 1, Values: states})
	if err != nil {
		b.t.Fatal(err)
	}
	return answers
}

func (b built) summary() *api.ActionSummary {
	b.t.Helper()
	summary, err := b.Summary(b.t.Context(), b.log, b.log)
	if err != nil {
		b.t.Fatal(err)
	}
	return summary
}

// Jitter makes the states differ, so that the model is not discrete.
const jitter = 0.02

func TestRisksMatchTheTruth(t *testing.T) {
	for _, jitter := range []float32{0, jitter} {
		b := build(t, corridor(jitter).Play(4000, 1))
		tolerance := map[bool]float64{true: 0.02, false: 0.08}[jitter == 0]
		for x := 1; x <= 8; x++ {
			answer := b.answers(float32(x) + jitter/2)[0]
			if dead := answer.Verdict == api.ActionsDeadEnd; dead != (x >= 5) || (answer.Node != nil) != (jitter == 0) || jitter == 0 && !dead && *answer.Lowest > tolerance {
				t.Errorf("jitter %v: %d is %s, with the lowest risk %v", jitter, x, answer.Verdict, *answer.Lowest)
			}
			for _, a := range answer.Actions {
				isRare := a.Action[0] == 2 && a.Count < actionrisk.MinCount
				if want := trueRisk(move(x, int(a.Action[0])), horizon-1); (a.Risk == nil) != isRare || !isRare && math.Abs(*a.Risk-want) > tolerance {
					t.Errorf("jitter %v: at %d the action is %s, and its true risk %v", jitter, x, asJSON(a), want)
				}
			}
		}
		if far := b.answers(40)[0]; far.Verdict != api.ActionsUnfamiliar || far.Risk != nil {
			t.Errorf("jitter %v: a far state got %+v", jitter, far)
		}
	}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestTheStepOntoTheSlideLosesTheEpisode(t *testing.T) {
	for _, jitter := range []float32{0, jitter} {
		losses, right := build(t, corridor(jitter).Play(2000, 2)).summary().Losses, 0
		for _, loss := range losses {
			if loss.Step == loss.FailedAt-5 && loss.Cause == api.LostByAction && loss.Taken.Action[0] == 1 && loss.Best.Action[0] == 0 {
				right++
			}
		}
		if len(losses) < 1000 || right < len(losses)*95/100 {
			t.Errorf("jitter %v: %d of %d losses are right", jitter, right, len(losses))
		}
	}
}

func TestAFewEpisodesAreTooLittleData(t *testing.T) {
	summary := build(t, corridor(0).Play(9, 3)).summary()
	if len(summary.Losses) == 0 || len(summary.DeadEnds) > 0 {
		t.Fatalf("the summary is %+v", summary)
	}
	for _, loss := range summary.Losses {
		if loss.Cause != api.LostUnknown {
			t.Errorf("a loss is %+v", loss)
		}
	}
}

func TestADiscreteModelsContinuousActionsAreBinned(t *testing.T) {
	world := corridor(0)
	discrete := world.Step
	world.Act = func(r *rand.Rand, _ []float32) (float32, []float32) { return 2*r.Float32() - 1, nil }
	world.Step = func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
		return discrete(r, s, map[bool]float32{true: 1}[action > 0])
	}
	if riskiest, safest := build(t, world.Play(1000, 4)).answers(4)[0].Extremes(); riskiest.Action[0] < 0 || *riskiest.Risk < 0.99 || safest.Action[0] > 0 || *safest.Risk > 0.5 {
		t.Errorf("the riskiest is %+v, and the safest %+v", riskiest, safest)
	}
}

func wandering() experiencetest.World {
	return experiencetest.Ridge(func(r *rand.Rand, _ []float32) (float32, []float32) { return 0.15 * float32(r.NormFloat64()), nil }, experiencetest.Directly)
}

func TestAContinuousActionHasTheRiskOfWhereItLeads(t *testing.T) {
	b, states := build(t, wandering().Play(1500, 6)), []float32{-0.8, -0.6, 0.6, 0.8}
	riskAt := func(x float32) float64 {
		risks, _ := b.forecast.Risks(t.Context(), forecast.States{Rows: episode.Rows{Width: 1, Values: []float32{x}}})
		return risks[0]
	}
	for i, answer := range b.answers(states...) {
		x := states[i]
		riskiest, safest := answer.Extremes()
		if *answer.Risk != riskAt(x) || *answer.Lowest != *safest.Risk || safest.Action[0]*x > -0.1 || riskiest.Action[0]*x < 0.1 {
			t.Errorf("at %v the forecast is %v, and the answer %s", x, riskAt(x), asJSON(answer))
		}
		for _, a := range answer.Actions {
			if want := riskAt(x + a.Action[0]); math.Abs(*a.Risk-want) > 0.05 || a.Role == api.UsualAction && *a.Risk != *answer.Risk {
				t.Errorf("at %v the action is %s, and leads to the risk %v", x, asJSON(a), want)
			}
		}
	}
}

func TestAnActionWhoseOutcomeNobodySawHasNoRisk(t *testing.T) {
	// Action 0 leads along a ledge on which every episode is cut off, and action 1 falls half the time.
	ledge := experiencetest.World{
		Start: func(*rand.Rand) []float32 { return []float32{0} }, Limit: 3,
		Act: func(r *rand.Rand, _ []float32) (float32, []float32) { return float32(r.IntN(2)), nil },
		Step: func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
			if s[0] == 0 && action == 1 {
				return []float32{-1}, []episode.End{episode.Fatal, episode.Safe}[r.IntN(2)]
			}
			return []float32{s[0] + 1}, episode.Open
		},
	}
	answers := build(t, ledge.Play(1000, 1)).answers(0, 2)
	start, onLedge := answers[0], answers[1]
	if start.Actions[0].Risk != nil || math.Abs(*start.Actions[1].Risk-0.5) > 0.1 || math.Abs(*start.Risk-0.5) > 0.1 || *start.Lowest < 0.4 {
		t.Errorf("the start has the answer %s", asJSON(start))
	}
	if onLedge.Verdict != api.ActionsUntried {
		t.Errorf("the ledge is %s", onLedge.Verdict)
	}
}

func TestADecodedAccountGivesTheSameAnswers(t *testing.T) {
	for _, world := range []experiencetest.World{corridor(0), corridor(jitter), wandering()} {
		b := build(t, world.Play(500, 5))
		decoded := b
		decoded.Account = &actionrisk.Account{}
		encoded, err := b.MarshalBinary()
		if err := errors.Join(err, decoded.UnmarshalBinary(encoded)); err != nil {
			t.Fatal(err)
		}
		decoded.Account = decoded.With(b.forecast)
		if states := b.log.States.Values[:500]; !reflect.DeepEqual(decoded.answers(states...), b.answers(states...)) || !reflect.DeepEqual(decoded.summary(), b.summary()) {
			t.Error("the decoded account differs")
		}
		if decoded.UnmarshalBinary(encoded[:len(encoded)/2]) == nil {
			t.Error("half an account was read")
		}
	}
}

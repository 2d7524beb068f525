package actionrisk_test

import (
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

func build(t *testing.T, log *experience.Log) *actionrisk.Table {
	t.Helper()
	table, err := actionrisk.New(t.Context(), log, horizon)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestRisksMatchTheTruth(t *testing.T) {
	for _, jitter := range []float32{0, 0.02} {
		table := build(t, experiencetest.Load(t, corridor(jitter).Play(4000, 1)))
		answers, err := table.Answers(episode.Rows{Width: 1, Values: []float32{1, 2, 3, 4, 5, 6, 7, 8, 40}})
		if err != nil {
			t.Fatal(err)
		}
		// Jitter makes the states differ, so they are lumped into many nodes of fewer steps.
		tolerance := map[bool]float64{true: 0.02, false: 0.25}[jitter == 0]
		for i, answer := range answers[:8] {
			x := i + 1
			if dead := answer.Verdict == api.ActionsDeadEnd; dead != (x >= 5) || !dead && *answer.Lowest > 2*tolerance {
				t.Errorf("jitter %v: %d is %s, with the lowest risk %v", jitter, x, answer.Verdict, *answer.Lowest)
			}
			for _, a := range answer.Actions {
				if want := trueRisk(move(x, int(a.Action[0])), horizon-1); (a.Risk == nil) != (a.Count < actionrisk.MinCount) || a.Risk != nil && math.Abs(*a.Risk-want) > tolerance {
					t.Errorf("jitter %v: at %d the action is %+v, and its true risk %v", jitter, x, a, want)
				}
			}
		}
		if far := answers[8]; far.Verdict != api.ActionsUnfamiliar || far.Risk != nil {
			t.Errorf("jitter %v: a far state got %+v", jitter, far)
		}
	}
}

func TestTheStepOntoTheSlideLosesTheEpisode(t *testing.T) {
	for _, jitter := range []float32{0, 0.02} {
		log := experiencetest.Load(t, corridor(jitter).Play(2000, 2))
		losses, right := build(t, log).Losses(log), 0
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
	log := experiencetest.Load(t, corridor(0).Play(3, 3))
	summary := build(t, log).Summary(log)
	if len(summary.Losses) == 0 || len(summary.DeadEnds) > 0 {
		t.Fatalf("the summary is %+v", summary)
	}
	for _, loss := range summary.Losses {
		if loss.Cause != api.LostUnknown {
			t.Errorf("a loss is %+v", loss)
		}
	}
}

func TestContinuousActionsAreBinned(t *testing.T) {
	world := corridor(0)
	discrete := world.Step
	world.Act = func(r *rand.Rand, _ []float32) (float32, []float32) { return 2*r.Float32() - 1, nil }
	world.Step = func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
		return discrete(r, s, map[bool]float32{true: 1}[action > 0])
	}
	answers, _ := build(t, experiencetest.Load(t, world.Play(1000, 4))).Answers(episode.Rows{Width: 1, Values: []float32{4}})
	if riskiest, safest := answers[0].Extremes(); riskiest.Action[0] < 0 || *riskiest.Risk < 0.99 || safest.Action[0] > 0 || *safest.Risk > 0.5 {
		t.Errorf("the riskiest is %+v, and the safest %+v", riskiest, safest)
	}
}

func TestAnActionWhoseOutcomeNobodySawHasNoRisk(t *testing.T) {
	for _, jitter := range []float32{0, 0.02} {
		// Action 0 leads along a ledge on which every episode is cut off, and action 1 falls half the time.
		ledge := experiencetest.World{
			Start: func(*rand.Rand) []float32 { return []float32{0} }, Limit: 3,
			Act: func(r *rand.Rand, _ []float32) (float32, []float32) { return float32(r.IntN(2)), nil },
			Step: func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
				if s[0] == 0 && action == 1 {
					return []float32{-1}, []episode.End{episode.Fatal, episode.Safe}[r.IntN(2)]
				}
				return []float32{s[0] + 1 + jitter*r.Float32()}, episode.Open
			},
		}
		answers, err := build(t, experiencetest.Load(t, ledge.Play(1000, 1))).Answers(episode.Rows{Width: 1, Values: []float32{0, 2}})
		if err != nil {
			t.Fatal(err)
		}
		start, onLedge := answers[0], answers[1]
		if start.Actions[0].Risk != nil || math.Abs(*start.Actions[1].Risk-0.5) > 0.1 || math.Abs(*start.Risk-0.5) > 0.1 || *start.Lowest < 0.4 {
			t.Errorf("jitter %v: the start has the risk %v, at best %v, and the actions %+v", jitter, *start.Risk, *start.Lowest, start.Actions)
		}
		if onLedge.Verdict != api.ActionsUntried {
			t.Errorf("jitter %v: the ledge is %s", jitter, onLedge.Verdict)
		}
	}
}

func TestADecodedTableGivesTheSameAnswers(t *testing.T) {
	continuous := corridor(0.02)
	continuous.Act = func(r *rand.Rand, _ []float32) (float32, []float32) { return 2 * r.Float32(), nil }
	for _, world := range []experiencetest.World{corridor(0), continuous} {
		log := experiencetest.Load(t, world.Play(500, 5))
		table, decoded := build(t, log), &actionrisk.Table{}
		encoded, err := table.MarshalBinary()
		if err := errors.Join(err, decoded.UnmarshalBinary(encoded)); err != nil {
			t.Fatal(err)
		}
		want, _ := table.Answers(log.States)
		got, _ := decoded.Answers(log.States)
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(decoded.Summary(log), table.Summary(log)) {
			t.Error("the decoded table differs")
		}
		if decoded.UnmarshalBinary(encoded[:len(encoded)/2]) == nil {
			t.Error("half a table was read")
		}
	}
}

package logfile_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
)

// A holder is a model's ledger, and the steps and ends that it has admitted.
type holder struct {
	*ledger.Ledger
	steps        map[[2]float32]int
	total, fatal int
}

func newHolder() *holder { return &holder{Ledger: ledger.New(), steps: map[[2]float32]int{}} }

func (h *holder) String() string {
	return fmt.Sprintf("%d steps, %d episodes, %d fatal", h.total, int64(len(h.Episodes())), h.fatal)
}

// admit takes a batch through its encoding, and the ledger through its own.
func (h *holder) admit(t *testing.T, sent *episode.Batch) {
	batch := &episode.Batch{}
	encoded, _ := sent.AppendBinary(nil)
	must(t, batch.UnmarshalBinary(encoded))
	must(t, batch.Check([]string{"x"}))
	runs, _ := h.Admit(1, batch)
	for _, run := range runs {
		for i := range run.Steps() {
			h.steps[[2]float32(run.States.Values[i:])]++
		}
		if h.total += run.Steps(); run.Retracts == episode.Fatal {
			h.fatal--
		}
		if run.End == episode.Fatal {
			h.fatal++
		}
	}
	var saved wire.Writer
	h.Write(&saved, true)
	h.Ledger = ledger.New()
	h.Apply(wire.NewReader(saved))
}

// lacked returns the batches that a load would send now.
func (h *holder) lacked(t *testing.T, log *logfile.Log) (all []*episode.Batch) {
	rest, err := log.Beyond(h.Logs(), "")
	must(t, err)
	must(t, rest.Each(func(batch *episode.Batch) error {
		all = append(all, batch)
		return nil
	}))
	return all
}

func (h *holder) load(t *testing.T, log *logfile.Log) *holder {
	for _, batch := range h.lacked(t, log) {
		h.admit(t, batch)
	}
	return h
}

func read(t *testing.T, rule string, lines ...string) *logfile.Log {
	log, err := open(t, []byte(strings.Join(lines, "\n")), logfile.Options{Fatal: rule})
	must(t, err)
	t.Cleanup(func() { log.Close() })
	return log
}

func readFolder(t *testing.T, files ...string) *logfile.Log {
	log, err := logfile.Open(t.Context(), []string{folder(t, files...)}, logfile.Options{})
	must(t, err)
	t.Cleanup(func() { log.Close() })
	return log
}

// A writer lays out the row of a state, and that of the final state if it has one.
type writer struct {
	header, step, final string // of id, environment, step, x, next x, whether it is the last step, and whether that is fatal
	rule                string
	exact               bool // a cut cannot be taken for anything else
}

var writers = map[string]writer{
	"transitions":     {"episode,step,x,next_x,done,fatal", "%[1]d,%[3]d,%[4]d,%[5]d,%[6]t,%[7]t", "", "", true},
	"no ids":          {"env,x,next_x,done,fatal", "%[2]d,%[4]d,%[5]d,%[6]t,%[7]t", "", "", true},
	"an end column":   {"episode,step,x,action,end", "%[1]d,%[3]d,%[4]d,1,", "%[1]d,%[3]d,%[4]d,,is %[7]t", `end == "is true"`, true},
	"no final states": {"episode,step,x,action,done,fatal", "%[1]d,%[3]d,%[4]d,1,%[6]t,%[7]t", "", "", false},
	"a final row":     {"episode,x,action,done", "%[1]d,%[4]d,1,%[6]t", "%[1]d,%[4]d,,false", "terminated", false},
	"no flags":        {"episode,step,x,next_x", "%[1]d,%[3]d,%[4]d,%[5]d", "", "length < 20", true},
}

// lines returns a log of several environments, in which no state comes twice and some rows are lost.
func (w writer) lines(random *rand.Rand, rows int) []string {
	type running struct{ id, step, x int }
	lines, envs, fresh := []string{w.header}, make([]running, 1+random.IntN(4)), 0
	for len(lines) < rows {
		env := random.IntN(len(envs))
		e := &envs[env]
		if fresh += 2; e.step == 0 {
			e.id, e.x = fresh, fresh-1
		}
		last := e.step > 0 && random.IntN(30) == 0
		fatal := last && random.IntN(2) == 0
		if !w.exact || last || e.step == 0 || len(lines) < 500 || random.IntN(200) > 0 {
			lines = append(lines, fmt.Sprintf(w.step, e.id, env, e.step, e.x, fresh, last, fatal))
		}
		if e.step, e.x = e.step+1, fresh; last {
			if w.final != "" {
				lines = append(lines, fmt.Sprintf(w.final, e.id, env, e.step, e.x, 0, last, fatal))
			}
			e.step = 0
		}
	}
	return lines
}

func TestLoadingALogAsItGrowsEqualsLoadingItOnce(t *testing.T) {
	for name, w := range writers {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				lines := w.lines(random, 14_000)
				h, final := newHolder(), read(t, w.rule, lines...)
				var whole []*logfile.Log
				for rows := 300; rows < len(lines); rows += 1 + random.IntN([]int{2, 40, 12_000}[random.IntN(3)]) {
					log := read(t, w.rule, lines[:rows]...)
					lacked := h.lacked(t, log)
					if killed := len(lacked) > 1 && random.IntN(2) == 0; killed {
						lacked = lacked[:1+random.IntN(len(lacked)-1)]
					} else {
						whole = append(whole, log)
					}
					for _, batch := range lacked {
						h.admit(t, batch)
					}
				}
				once := newHolder().load(t, final)
				if h.load(t, final); h.String() != once.String() || int64(h.total) != final.Steps() {
					t.Fatalf("got %v, want %v", h, once)
				}
				if w.exact && (!maps.Equal(h.steps, once.steps) || h.Counts() != once.Counts()) {
					t.Errorf("the steps differ, or %+v from %+v", h.Counts(), once.Counts())
				}
				for _, log := range append(whole, final) {
					if len(h.lacked(t, log)) > 0 {
						t.Errorf("the log of %d steps would be sent again", log.Steps())
					}
				}
			})
		}
	}
}

func TestLogsThatBeginAlikeLoseNothing(t *testing.T) {
	const header, shared = "x,next_x,fatal", "0,1,0\n1,2,1\n0,1,0"
	for name, c := range map[string]struct{ first, second, want string }{
		"they part in an episode":  {"1,3,1", "1,4,1", "8 steps, 4 episodes, 4 fatal"},
		"they part before a cut":   {"1,3,0", "1,4,0\n4,5,1", "9 steps, 4 episodes, 3 fatal"},
		"they end otherwise":       {"1,3,1", "1,3,0\n3,5,1", "9 steps, 4 episodes, 4 fatal"},
		"they part in a later one": {"1,3,1\n0,5,1", "1,3,1\n0,6,1\n0,7,1", "11 steps, 7 episodes, 7 fatal"},
	} {
		h := newHolder()
		for range 2 {
			if h.load(t, read(t, "", header, shared, c.first)).load(t, read(t, "", header, shared, c.second)); h.String() != c.want {
				t.Errorf("%s: got %v, want %s", name, h, c.want)
			}
		}
	}
}

func TestOfTwoLoadsThatRaceOneIsIgnored(t *testing.T) {
	lines := writers["transitions"].lines(rand.New(rand.NewPCG(1, 1)), 12_000)
	h, longest := newHolder().load(t, read(t, "", lines[:1000]...)), read(t, "", lines...)
	first, second := h.lacked(t, read(t, "", lines[:2000]...)), h.lacked(t, longest)
	for _, batch := range append(first, second...) {
		h.admit(t, batch)
	}
	if h.total != 1999 || !maps.Equal(h.load(t, longest).steps, newHolder().load(t, longest).steps) {
		t.Errorf("got %v", h)
	}
}

func TestALoadCanBeReadFromItsMiddle(t *testing.T) {
	lines := writers["transitions"].lines(rand.New(rand.NewPCG(1, 1)), 16_000)
	trimmed, h := newHolder().lacked(t, read(t, "", lines[:14_000]...)), newHolder()
	for _, batch := range trimmed[1:] {
		h.admit(t, batch)
	}
	final := read(t, "", lines...)
	if want := int(final.Steps()) - trimmed[0].Steps(); h.load(t, final).total != want {
		t.Errorf("got %v, want %d steps", h, want)
	}
}

func TestFoldersThatGrow(t *testing.T) {
	const ids, flags = "episode,step,x,end\n", "x,next_x,fatal\n"
	for name, files := range map[string][]string{
		"parts":          {"1.csv", ids + "0,0,1,\n0,1,2,", "2.csv", ids + "0,2,3,fatal\n1,0,4,", "3.csv", ids + "1,1,5,safe"},
		"equal episodes": {"1.csv", flags + "1,2,1", "2.csv", flags + "1,2,1", "3.csv", flags + "1,2,1\n"},
		"longer ones":    {"1.csv", flags + "1,2,0", "2.csv", flags + "1,2,0\n2,3,1", "3.csv", flags + "1,2,1\n1,4,1"},
	} {
		h := newHolder()
		for n := 2; n <= len(files); n += 2 {
			log := readFolder(t, files[:n]...)
			if once := newHolder().load(t, log); h.load(t, log).String() != once.String() || !maps.Equal(h.steps, once.steps) || h.Counts().Fragments > 0 {
				t.Errorf("%s, with %d files: got %v, want %v", name, n/2, h, once)
			}
		}
	}
}

// Models store digests. This one was worked out by the first release.
func TestALogKeepsItsDigestInEveryRelease(t *testing.T) {
	log := read(t, "", "episode,step,x,action,reward,end", "a,0,0.5,1,0.25,", "a,1,1.5,,,fatal", "b,0,0.25,0,1,", "b,1,0.75,,,safe")
	if got := log.Files()[0].Producer; got != "load-60e103e62ac7b3fb" {
		t.Errorf("got %s", got)
	}
}

func TestAnotherCauseMakesAnotherVersion(t *testing.T) {
	const header = "episode,step,x,end,cause"
	h := newHolder().load(t, read(t, "", header, "a,0,0.5,,", "a,1,1.5,fatal,fell"))
	if len(h.lacked(t, read(t, "", header, "a,0,0.5,,", "a,1,1.5,fatal,burnt"))) == 0 {
		t.Error("the corrected log was taken for held")
	}
}

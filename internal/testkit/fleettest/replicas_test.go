//go:build fleet

package fleettest

import (
	"errors"
	"flag"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
)

var takeoverLimit = flag.Duration("takeover", testbed.Patience, "the longest that a takeover may take")

func TestReplicasShareTakeOverAndDrain(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Env: paced})
	w := f.newWorkload(1, modelNames...)
	stop := w.produce()
	graph, risk := f.Services["graph"], f.Services["risk"]
	f.awaitLeases(2, slices.Concat(graph, risk)...)
	w.awaitFlow()

	graph[0].Kill()
	risk[0].Kill()
	died := time.Now()
	f.awaitLeases(4, graph[1], risk[1])
	w.awaitFlow()
	took := time.Since(died)
	t.Logf("every model had a new batch visible %.1f s after a graph and a risk replica died", took.Seconds())
	if took > *takeoverLimit {
		t.Errorf("that is more than %v", *takeoverLimit)
	}
	f.Launch(graph[0], risk[0])
	f.awaitLeases(2, slices.Concat(graph, risk)...)

	for _, p := range f.Replicas() { // a rolling upgrade
		if err := p.Stop(); err != nil {
			t.Errorf("%s did not shut down cleanly: %v", p.Name, err)
		}
		f.Launch(p)
	}
	stop()
	if w.verify().checkedAlerts == 0 {
		t.Error("no alert was raised, so none was checked")
	}
}

func TestASlowStagePushesBack(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Replicas: 1, Env: []string{"BRINK_MAX_BACKLOG=20"}})
	w := f.newWorkload(1, "declared")
	w.awaitFlow()
	ingest, walker := f.Services["ingest"][0], w.walker("declared")
	for _, stage := range []string{"graph", "risk"} {
		slow := f.Services[stage][0]
		slow.Signal(syscall.SIGSTOP)
		batch, err := w.sendUntilRefused(walker, 40)
		if api.CodeOf(err) != api.Overloaded {
			t.Fatalf("with %s stopped, ingest answered %v", stage, err)
		}
		answer, err := f.send(ingest, "POST /v1/ingest/declared", ingestToken, "{}")
		testbed.Check(t, err)
		answer.Body.Close()
		if answer.StatusCode != http.StatusTooManyRequests || answer.Header.Get("Retry-After") == "" {
			t.Errorf("the refusal is %s with the headers %v", answer.Status, answer.Header)
		}
		testbed.Eventually(t, "the lag to show", func() error {
			if f.Metric(f.Services["explain"][0], "brink_lag_batches", `stage="`+stage+`"`) < 10 {
				return errors.New("it does not")
			}
			return nil
		})
		slow.Signal(syscall.SIGCONT)
		testbed.Check(t, w.send(t.Context(), "declared", batch))
		w.awaitFlow()
	}
	w.verify()
}

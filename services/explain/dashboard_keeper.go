package explain

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/report/view"
)

// A keeper computes a slow view in the background, for one model at a time and
// only when asked, and keeps each model's latest answer.
type keeper struct {
	service *Service
	compute slowView
	turn    turn

	mu   sync.Mutex
	kept map[string]*keptView // by model id
}

type keptView struct {
	generation uint64
	running    chan struct{} // closed when the work ends; nil while there is none

	answer    view.Dated
	position  uint64 // that the answer is of
	restUntil time.Time
	err       error // of the latest work
}

func newKeeper(s *Service, compute slowView) *keeper {
	return &keeper{service: s, compute: compute, kept: map[string]*keptView{}}
}

// serve answers with a view.Dated, or with 202 where the client is to ask again.
func (k *keeper) serve(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("model")
	var now View
	if err := k.service.glance(r.Context(), name, func(v View) error { now = v; return nil }); err != nil {
		return err
	}
	kept, running, patience := k.refresh(name, now)
	if running != nil {
		select {
		case <-running:
		case <-time.After(patience):
		case <-r.Context().Done():
		case <-k.service.accepting.Done():
		}
	}
	k.mu.Lock()
	answer, err := kept.answer, kept.err
	answer.Outdated = kept.position < now.Position
	k.mu.Unlock()
	switch {
	case answer.Answer != nil:
		return httpapi.JSON(w, http.StatusOK, answer)
	case err != nil:
		return err
	}
	return httpapi.JSON(w, http.StatusAccepted, struct{}{})
}

// refresh starts the work if it is due, and says what to wait for and how long.
func (k *keeper) refresh(name string, now View) (kept *keptView, running <-chan struct{}, patience time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.kept, func(id string, _ *keptView) bool { return k.service.bus.ByID(id) == nil })
	if kept = k.kept[now.ID]; kept == nil || kept.generation != now.Generation {
		kept = &keptView{generation: now.Generation}
		k.kept[now.ID] = kept
	}
	missing := kept.answer.Answer == nil
	if kept.running == nil && (missing || kept.position != now.Position) && time.Now().After(kept.restUntil) {
		kept.running, kept.err = make(chan struct{}), nil
		go k.work(name, kept)
	}
	if missing {
		return kept, kept.running, firstPatience
	}
	return kept, kept.running, freshPatience
}

func (k *keeper) work(name string, kept *keptView) {
	var answer any
	var position uint64
	started, err := k.turn.take(func() (err error) {
		var subject view.Subject
		if subject, position, err = k.service.subject(k.service.accepting, name); err == nil {
			answer, err = k.compute(k.service.accepting, subject)
		}
		return err
	})

	k.mu.Lock()
	defer k.mu.Unlock()
	if kept.err, kept.restUntil = err, time.Now().Add(restRatio*time.Since(started)); err == nil {
		kept.answer, kept.position = view.Dated{Answer: answer, Computed: started}, position
	}
	close(kept.running)
	kept.running = nil
}

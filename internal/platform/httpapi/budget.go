package httpapi

import (
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brink-rl/brink/pkg/api"
)

// A Budget bounds the bytes of the requests that a service holds at once.
type Budget struct{ bytes *semaphore.Weighted }

func NewBudget(bytes int64) Budget { return Budget{semaphore.NewWeighted(bytes)} }

// Admit reserves room for a request whose body may have up to limit bytes, or refuses it at once.
func (b Budget) Admit(w http.ResponseWriter, r *http.Request, limit int64) (release func(), err error) {
	const overhead = 16 << 10 // so that the number of small requests is bounded too
	size := r.ContentLength
	if size < 0 {
		size = limit
	} else if size > limit {
		size = 0 // it is refused unread
	}
	if release, err = b.Reserve(size + overhead); err != nil {
		discard(w, r, limit)
	}
	return release, err
}

// Reserve reserves further room, or refuses at once.
func (b Budget) Reserve(bytes int64) (release func(), err error) {
	if !b.bytes.TryAcquire(bytes) {
		return nil, api.Errorf(api.Overloaded, "the service holds as many requests as it can: send this one again in a moment")
	}
	return func() { b.bytes.Release(bytes) }, nil
}

// discard reads and drops up to limit bytes of a refused request's body. A
// client that is still sending would otherwise see a broken connection, not the refusal.
func discard(w http.ResponseWriter, r *http.Request, limit int64) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(5 * time.Second))
	if r.Header.Get("Expect") == "" { // a client that asks first has sent nothing
		_, _ = io.CopyN(io.Discard, r.Body, limit)
	}
}

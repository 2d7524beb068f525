package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brink-rl/brink/pkg/api"
)

// A body must bring stallBytes, or its end, in every stallTimeout. So neither a
// silent sender nor a trickling one holds what it has sent for long.
const stallBytes = 64 << 10

var stallTimeout = 10 * time.Second

// RequestBytes is charged for a request besides its body, so that the number of small requests is bounded too.
const RequestBytes = 16 << 10

// A Budget bounds the bytes of the requests that a service holds at once. A body
// is charged as it arrives, so a length that is only declared costs nothing.
type Budget struct{ bytes *semaphore.Weighted }

func NewBudget(bytes int64) *Budget { return &Budget{semaphore.NewWeighted(bytes)} }

// Reserve charges a handler's request further bytes until it has been answered, or refuses at once.
func Reserve(ctx context.Context, bytes int64) error { return exchangeOf(ctx).charge(bytes) }

func (e *exchange) charge(bytes int64) error {
	if e.budget == nil {
		return nil
	}
	if !e.budget.bytes.TryAcquire(bytes) {
		return api.Errorf(api.Overloaded, "the service holds as many requests as it can: send this one again in a moment")
	}
	e.charged += bytes
	return nil
}

func (e *exchange) release() {
	if e.charged > 0 {
		e.budget.bytes.Release(e.charged)
	}
}

// A body charges for a request's bytes as they are read, and cuts off a sender that stalls.
type body struct {
	*exchange
	request *http.Request
	control *http.ResponseController

	started  time.Time
	received int64
	renewAt  int64 // the deadline moves on once so many bytes have been received
	ended    bool  // nothing more will come
}

func newBody(w http.ResponseWriter, r *http.Request, e *exchange) *body {
	return &body{exchange: e, request: r, control: http.NewResponseController(w), started: time.Now()}
}

func (b *body) Read(p []byte) (int, error) {
	if b.received == 0 {
		if err := b.checkHeaders(); err != nil {
			return 0, err
		}
	}
	if b.received >= b.renewAt {
		b.renewAt = b.received + stallBytes
		left := transferTimeout - time.Since(b.started)
		_ = b.control.SetReadDeadline(time.Now().Add(min(stallTimeout, left)))
	}
	n, err := b.request.Body.Read(p)
	cost := int64(n)
	if b.received == 0 && n > 0 {
		cost += RequestBytes
	}
	b.received += int64(n)
	b.ended = err != nil
	switch {
	case b.received > b.route.MaxBytes:
		return 0, tooLarge(b.route.MaxBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return 0, api.Errorf(api.Unavailable, "the body came too slowly, and was cut off after %d bytes: send it again", b.received)
	case err != nil && !errors.Is(err, io.EOF):
		return 0, api.Errorf(b.route.invalid(), "the body was cut off after %d bytes", b.received)
	}
	return n, cmp.Or(b.charge(cost), err)
}

// WriteTo fills huma's buffer with fewer copies than its own doubling makes. The
// buffer grows towards the declared length, but to at most four times what has arrived.
func (b *body) WriteTo(w io.Writer) (int64, error) {
	buffer, ok := w.(*bytes.Buffer)
	for size := int64(stallBytes); ok && !b.ended && b.received < b.request.ContentLength; size *= 4 {
		more := min(size, b.request.ContentLength) - b.received
		buffer.Grow(int(more) + bytes.MinRead)
		if _, err := buffer.ReadFrom(io.LimitReader(b, more)); err != nil {
			return b.received, err
		}
	}
	_, err := io.Copy(w, io.LimitReader(b, math.MaxInt64)) // the wrapper hides this method
	return b.received, err
}

func (b *body) checkHeaders() error {
	if b.request.ContentLength > b.route.MaxBytes {
		return tooLarge(b.route.MaxBytes)
	}
	if encoding := b.request.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return api.Errorf(b.route.invalid(), "the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	return nil
}

// Close leaves the body open for discard.
func (*body) Close() error { return nil }

// discard reads and drops the rest of a refused request's body. A client that
// is still sending would otherwise see a broken connection, not the refusal.
func (b *body) discard() {
	asksFirst := b.received == 0 && b.request.Header.Get("Expect") != ""
	if b.ended || asksFirst {
		return
	}
	_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout / 2))
	_, _ = io.CopyN(io.Discard, b.request.Body, 4*b.route.MaxBytes)
}

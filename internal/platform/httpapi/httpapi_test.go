package httpapi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
)

const testLimit = 1 << 20

type testInput struct {
	Limit uint64 `query:"limit" maximum:"10"`
	Body  api.Query
}

// newServer has one route, whose budget holds little more than one body of the largest size.
func newServer(t *testing.T) (*httptest.Server, *Budget) {
	budget := NewBudget(testLimit + 2*RequestBytes)
	a := New("test", slog.New(slog.DiscardHandler)).WithBudget(budget)
	Register(a, Route{Pattern: "POST /count", ID: "count", MaxBytes: testLimit}, func(_ context.Context, in *testInput) (float64, error) {
		return 1 / float64(in.Body.States.Len()-2), nil // JSON cannot hold the answer for two states
	})
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	return server, budget
}

func read(t *testing.T, response *http.Response, err error) string {
	t.Helper()
	testbed.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Check(t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func post(t *testing.T, url string, body io.Reader) string {
	t.Helper()
	response, err := http.Post(url, "application/x-www-form-urlencoded", body)
	return read(t, response, err)
}

// declare starts a request of the largest size, and sends no byte of its body.
func declare(t *testing.T, server *httptest.Server) net.Conn {
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	testbed.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /count HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", testLimit)
	return conn
}

func largest() io.Reader {
	const query = `{"states": [[1]]}`
	return strings.NewReader(query + strings.Repeat(" ", testLimit-len(query)))
}

func TestErrorsHaveACodeAndNameThePlace(t *testing.T) {
	server, _ := newServer(t)
	for _, c := range []struct{ query, body, want string }{
		{"", `{"states": [[1]]}`, "200 -1"},
		{"?limit=11", `{}`, `400 {"code":"invalid_query","message":"limit must be a whole number from 0 to 10, not \"11\""}`},
		{"?limit=-1", `{}`, `400 {"code":"invalid_query","message":"limit must be a whole number from 0 to 10, not \"-1\""}`},
		{"", `{"states": [[1], [NaN]]}`, `400 {"code":"invalid_query","message":"states[1]`},
		{"", `{"stats": []}`, `400 {"code":"invalid_query","message":"stats: unknown`},
		{"", "", `400 {"code":"invalid_query"`},
		{"", strings.Repeat(" ", 3*testLimit), `413 {"code":"too_large","message":"the body is over the limit of 1.0 MiB`},
		{"", `{"states": [[1], [2]]}`, `500 {"code":"internal"`},
		{"/more", "", `404 {"code":"not_found"`},
	} {
		// A MultiReader hides the length, so the body is sent in chunks.
		for _, body := range []io.Reader{strings.NewReader(c.body), io.MultiReader(strings.NewReader(c.body))} {
			if got := post(t, server.URL+"/count"+c.query, body); !strings.HasPrefix(got, c.want) {
				t.Errorf("%s %.30q: %s", c.query, c.body, got)
			}
		}
	}
}

func TestOnlyBytesThatHaveArrivedAreCharged(t *testing.T) {
	server, budget := newServer(t)
	for range 8 {
		declare(t, server)
	}
	for range 3 {
		if got := post(t, server.URL+"/count", largest()); got != "200 -1\n" {
			t.Fatalf("beside eight silent senders: %s", got)
		}
		awaitFree(t, budget, true)
	}

	half := declare(t, server)
	_, err := io.CopyN(half, largest(), testLimit/2)
	testbed.Check(t, err)
	awaitFree(t, budget, false)
	if got := post(t, server.URL+"/count", largest()); !strings.HasPrefix(got, `429 {"code":"overloaded"`) {
		t.Fatalf("beside half a body: %s", got)
	}
	half.Close()
	awaitFree(t, budget, true)
}

// awaitFree waits until the budget does, or does not, have room for a body of the largest size.
func awaitFree(t *testing.T, budget *Budget, want bool) {
	t.Helper()
	testbed.Eventually(t, "the budget", func() error {
		free := budget.bytes.TryAcquire(testLimit)
		if free {
			budget.bytes.Release(testLimit)
		}
		if free != want {
			return fmt.Errorf("room for a body: %v", free)
		}
		return nil
	})
}

func TestSilentAndTricklingSendersAreCutOff(t *testing.T) {
	usual := stallTimeout
	stallTimeout = 200 * time.Millisecond
	t.Cleanup(func() { stallTimeout = usual })
	server, budget := newServer(t)
	silent, trickling := declare(t, server), declare(t, server)
	go func() {
		_, err := io.CopyN(trickling, largest(), testLimit/2)
		for ; err == nil; time.Sleep(10 * time.Millisecond) {
			_, err = trickling.Write([]byte(" "))
		}
	}()
	for _, conn := range []net.Conn{silent, trickling} {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if got := read(t, response, err); !strings.HasPrefix(got, `503 {"code":"unavailable","message":"the body came too slowly`) {
			t.Errorf("the answer is %s", got)
		}
	}
	awaitFree(t, budget, true)
}

// Package httpapi holds what the HTTP services share: routes on huma, which
// parses their parameters and bodies and writes the OpenAPI document, a budget
// for the requests in memory, and errors with stable codes.
//
// The right that a route needs is in package access. One that is not listed there needs admin.
package httpapi

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// transferTimeout bounds reading a body or writing an answer, so that a client
// that has stalled does not hold memory for good.
const transferTimeout = time.Minute

// An API serves the routes that are registered with it, and answers all other requests with a JSON error.
type API struct {
	huma   huma.API
	config huma.Config
	mux    *http.ServeMux
	log    *slog.Logger
	budget *Budget // or nil

	patterns *[]string // shared with the APIs that are made from this one
}

// New returns an API whose only route is GET /openapi.json.
func New(version string, log *slog.Logger) *API {
	a := &API{mux: http.NewServeMux(), log: log, patterns: new([]string), config: huma.Config{
		OpenAPI: newDocument(version),
		Formats: map[string]huma.Format{jsonType: {
			Marshal:   huma.DefaultJSONFormat.Marshal,
			Unmarshal: episode.DecodeJSON,
		}},
	}}
	a.huma = humago.New(a.mux, a.config)
	document := sync.OnceValue(func() *huma.OpenAPI { return finishDocument(a.config.OpenAPI) })
	a.Handle("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) error {
		return JSON(w, http.StatusOK, document())
	})
	return a
}

// DocumentOnly returns an API whose routes are described in a's document, and not served.
func (a *API) DocumentOnly() *API {
	other := *a
	other.mux = http.NewServeMux()
	other.huma = humago.New(other.mux, a.config)
	return &other
}

// WithBudget returns the same API, but the routes that are registered through it are charged to the budget.
func (a *API) WithBudget(b *Budget) *API {
	other := *a
	other.budget = b
	return &other
}

// Handle adds a route that is not JSON, or no part of the document. The
// handler either writes an answer or returns an error; see Fail.
func (a *API) Handle(pattern string, handler func(http.ResponseWriter, *http.Request) error) {
	*a.patterns = append(*a.patterns, pattern)
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { a.fail(w, r, handler(w, r)) })
}

// Patterns lists every route, including those that the document leaves out.
func (a *API) Patterns() []string { return *a.patterns }

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 { // the server waits even for a body that no handler reads
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stallTimeout))
	}
	if _, pattern := a.mux.Handler(r); pattern == "" {
		Fail(w, unrouted(a.mux, w, r))
		return
	}
	a.mux.ServeHTTP(w, r)
}

// fail answers with the error, unless it is nil or the client has gone.
func (a *API) fail(w http.ResponseWriter, r *http.Request, err error) {
	if err != nil && r.Context().Err() == nil && Fail(w, err) == api.Internal {
		a.log.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "error", err)
	}
}

func unrouted(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return api.Errorf(api.NotFound, "this service has no route %.200q. Ingest serves /v1/ingest, and explain the rest of /v1; see /openapi.json", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return api.Errorf(api.MethodNotAllowed, "%.200q takes %s", r.URL.Path, strings.Join(allowed, " or "))
}

// JSON answers with a value. It returns an error only if it has written nothing.
func JSON(w http.ResponseWriter, status int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode the answer: %w", err)
	}
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)+1))
	w.Header().Set("Cache-Control", "no-store")
	Prolong(w)
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // it fails only if the client has gone
	return nil
}

// Prolong gives the next writes of an answer their time.
func Prolong(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout))
}

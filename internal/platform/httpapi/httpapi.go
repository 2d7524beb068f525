// Package httpapi holds what the HTTP services share: routes that describe
// themselves, bodies with limits, and errors with stable codes.
package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// transferTimeout bounds reading a body or writing an answer, so that a client
// that has stalled does not hold memory for good.
const transferTimeout = time.Minute

// A Route is a handler with its entry in the OpenAPI document. The right that
// it needs is in package access; one that is not listed there needs admin.
type Route struct {
	Pattern string // for http.ServeMux, with its method
	// Handle either writes an answer or returns an error; see Fail.
	Handle func(http.ResponseWriter, *http.Request) error

	// ID is the operation's name. A route without one is left out of the document.
	ID, Summary string
	Parameters  []Parameter
	// Request and Response are values of the JSON bodies' types, or nil.
	Request, Response any
	// Patch says that each field of the request may be null.
	Patch bool
	// Accepts and Produces name a further media type of the request, and another of the answer.
	Accepts, Produces string
}

// A Parameter is a part of the query.
type Parameter struct{ Name, Type, Description string }

// Mux serves the routes, and answers all other requests with a JSON error.
func Mux(routes []Route, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := route.Handle(w, r); err != nil && r.Context().Err() == nil {
				if code := Fail(w, err); code == api.Internal {
					log.ErrorContext(r.Context(), "request failed", "route", route.Pattern, "error", err)
				}
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			Fail(w, unrouted(mux, w, r))
			return
		}
		mux.ServeHTTP(w, r)
	})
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

// Fail answers with an error, and returns its code. An *api.Error is sent as it
// is, the bus's errors get their codes, and the text of any other is kept from the client.
func Fail(w http.ResponseWriter, err error) api.Code {
	refusal := Refusal(err)
	if refusal.Code.Passes() {
		w.Header().Set("Retry-After", "1")
	}
	_ = JSON(w, refusal.Code.Status(), refusal) // two strings always encode
	return refusal.Code
}

// Refusal returns what a client is told of an error.
func Refusal(err error) *api.Error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	refusal := &api.Error{Code: api.Unavailable, Message: err.Error()}
	switch {
	case errors.Is(err, bus.ErrFull):
		refusal.Code = api.StorageFull
		refusal.Message += ". Nothing acknowledged is lost: make room, raise the limit or set keep_bytes, then send the request again"
	case errors.Is(err, bus.ErrTrimmed):
		refusal.Code = api.Trimmed
	case errors.Is(err, bus.ErrUnavailable), errors.Is(err, bus.ErrNoStream), errors.Is(err, bus.ErrRaced), errors.Is(err, bus.ErrRewound):
	default:
		refusal.Code, refusal.Message = api.Internal, "the server failed; its log says why"
	}
	return refusal
}

// JSON answers with a value. It returns an error only if it has written nothing.
func JSON(w http.ResponseWriter, status int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode the answer: %w", err)
	}
	w.Header().Set("Content-Type", "application/json")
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

// Body reads a request's body of at most limit bytes. A fault of the request gets the given code.
func Body(w http.ResponseWriter, r *http.Request, limit int64, code api.Code) ([]byte, error) {
	tooLarge := func() error {
		discard(w, r, 4*limit)
		return api.Errorf(api.TooLarge, "the body is over the limit of %s: send less at once", humanize.IBytes(uint64(limit)))
	}
	if r.ContentLength > limit {
		return nil, tooLarge()
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, api.Errorf(code, "the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(transferTimeout))
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge()
	}
	if err != nil {
		return nil, api.Errorf(code, "the body was cut off after %d bytes", body.Len())
	}
	_ = control.SetReadDeadline(time.Time{})
	return body.Bytes(), nil
}

// Decode reads a JSON body into value. Its errors name the place of the fault.
func Decode(w http.ResponseWriter, r *http.Request, limit int64, code api.Code, value any) error {
	body, err := Body(w, r, limit, code)
	if err != nil {
		return err
	}
	if err := episode.DecodeJSON(body, value); err != nil {
		return api.Errorf(code, "%v", err)
	}
	return nil
}

// Number returns a whole number from a request's query, or otherwise if there is none.
func Number(r *http.Request, name string, otherwise, most uint64) (uint64, error) {
	if !r.URL.Query().Has(name) {
		return otherwise, nil
	}
	text := r.URL.Query().Get(name)
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil || number > most {
		return 0, api.Errorf(api.InvalidQuery, "%s must be a whole number from 0 to %d, not %.40q", name, most, text)
	}
	return number, nil
}

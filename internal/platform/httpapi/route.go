package httpapi

import (
	"cmp"
	"context"
	"errors"
	"mime"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

const jsonType = "application/json"

// A Route names an operation.
type Route struct {
	Pattern string // for http.ServeMux, with its method
	// ID is the operation's name. A route without one is left out of the document.
	ID, Summary string

	// MaxBytes limits the body of a route that takes one. Invalid is the code for
	// a body that cannot be read, and is api.InvalidQuery by default.
	MaxBytes int64
	Invalid  api.Code

	// Around, if set, wraps each request. Its serve function returns the error that the request was answered with.
	Around func(r *http.Request, serve func(context.Context) error)
}

func (r Route) invalid() api.Code { return cmp.Or(r.Invalid, api.InvalidQuery) }

// Besides any value that is sent as JSON, a handler can answer with these.
type (
	// NoContent is sent as 204.
	NoContent struct{}
	// Events writes server-sent events, each of which holds a T.
	Events[T any] func(http.ResponseWriter)
)

// An answer is a type that is not sent as JSON.
type answer interface {
	describe(*API) (status int, body map[string]*huma.MediaType)
	write(http.ResponseWriter)
}

func (NoContent) describe(*API) (int, map[string]*huma.MediaType) { return http.StatusNoContent, nil }
func (NoContent) write(w http.ResponseWriter)                     { w.WriteHeader(http.StatusNoContent) }

func (Events[T]) describe(a *API) (int, map[string]*huma.MediaType) {
	return http.StatusOK, content[T](a, "text/event-stream")
}

func (events Events[T]) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	events(w)
}

// Instead is returned as a handler's error to send another status or body than its usual ones.
type Instead struct {
	Status int
	Body   any
}

func (i Instead) Error() string { return http.StatusText(i.Status) }

// Register adds a route, and returns its entry in the document. I is an input
// struct of huma's: tagged fields for the parameters, and a Body or RawBody.
//
// A Body is decoded once, by episode.DecodeJSON, and the handler checks its
// meaning. Checking it against its schema would box every number of a query.
func Register[I, O any](a *API, route Route, handler func(context.Context, *I) (O, error)) *huma.Operation {
	*a.patterns = append(*a.patterns, route.Pattern)
	method, path, _ := strings.Cut(route.Pattern, " ")
	op := huma.Operation{
		Method: method, Path: path, OperationID: route.ID, Summary: route.Summary, Hidden: route.ID == "",
		MaxBodyBytes:     -1, // the middleware limits it
		SkipValidateBody: true, Middlewares: huma.Middlewares{a.middleware(route)},
	}
	if route.MaxBytes > 0 {
		op.RequestBody = &huma.RequestBody{} // huma fills it in
	}
	if !op.Hidden {
		describeAnswers[O](a, &op)
	}
	// huma sends a status before it encodes a value. Answers are written here, so that one that cannot be encoded is a 500.
	huma.Register(a.huma, op, func(ctx context.Context, input *I) (*huma.StreamResponse, error) {
		value, err := handler(ctx, input)
		return &huma.StreamResponse{Body: func(c huma.Context) {
			r, w := humago.Unwrap(c)
			e := exchangeOf(ctx)
			e.err = send(w, value, err)
			a.fail(w, r, e.err)
		}}, nil
	})
	return &op
}

func describeAnswers[O any](a *API, op *huma.Operation) {
	var value O
	var body map[string]*huma.MediaType
	if special, ok := any(value).(answer); ok {
		op.DefaultStatus, body = special.describe(a)
	} else {
		op.DefaultStatus, body = http.StatusOK, content[O](a, jsonType)
	}
	op.Responses = map[string]*huma.Response{
		strconv.Itoa(op.DefaultStatus): {Content: body},
		"default": {
			Description: "An error. Send the request again after Retry-After if it is a 429 or 503.",
			Content:     content[api.Error](a, jsonType),
		},
	}
	if op.DefaultStatus == http.StatusOK {
		op.Responses["2XX"] = &huma.Response{Description: "The answer.", Content: body}
	}
}

// send writes what a handler has returned, or returns the error to answer with.
func send(w http.ResponseWriter, value any, err error) error {
	if instead, ok := errors.AsType[Instead](err); ok {
		return JSON(w, instead.Status, instead.Body)
	}
	if err != nil {
		return err
	}
	if special, ok := value.(answer); ok {
		special.write(w)
		return nil
	}
	return JSON(w, http.StatusOK, value)
}

// An exchange is the state of one request to a registered route.
type exchange struct {
	route   Route
	budget  *Budget // or nil
	charged int64
	err     error // what the request was answered with
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// middleware meters a request's body, and returns all that it has been charged once it is answered.
func (a *API) middleware(route Route) func(huma.Context, func(huma.Context)) {
	return func(c huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(c)
		e := &exchange{route: route, budget: a.budget}
		if route.MaxBytes > 0 {
			body := newBody(w, r, e)
			defer body.discard()
			r = r.WithContext(r.Context()) // a copy, since the server looks at the original's body
			r.Body = body
			if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != episode.ContentType || route.Invalid != api.InvalidBatch {
				r.Header.Set("Content-Type", jsonType) // curl -d calls its body a form
			}
		}
		defer e.release()
		serve := func(ctx context.Context) error {
			next(humago.NewContext(c.Operation(), r.WithContext(context.WithValue(ctx, exchangeKey{}, e)), w))
			return e.err
		}
		if route.Around != nil {
			route.Around(r, serve)
		} else {
			_ = serve(r.Context()) // it has been sent
		}
	}
}

// An Optional is a parameter whose absence differs from its zero value.
type Optional[T any] struct {
	Value T
	Set   bool
}

func (Optional[T]) Schema(r huma.Registry) *huma.Schema {
	return huma.SchemaFromType(r, reflect.TypeFor[T]())
}
func (o *Optional[T]) Receiver() reflect.Value    { return reflect.ValueOf(&o.Value).Elem() }
func (o *Optional[T]) OnParamSet(set bool, _ any) { o.Set = set }

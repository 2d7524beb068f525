package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/pkg/api"
)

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
	case errors.Is(err, bus.ErrRefused):
		refusal.Code = api.StorageFull
	case errors.Is(err, bus.ErrTrimmed):
		refusal.Code = api.Trimmed
	case errors.Is(err, bus.ErrUnavailable), errors.Is(err, bus.ErrNoStream), errors.Is(err, bus.ErrRaced), errors.Is(err, bus.ErrRewound):
	default:
		refusal.Code, refusal.Message = api.Internal, "the server failed; its log says why"
	}
	return refusal
}

// humaError is what huma sends when it refuses a request before its handler runs.
type humaError struct{ refusal *api.Error }

func (e humaError) Error() string                { return e.refusal.Message }
func (e humaError) GetStatus() int               { return e.refusal.Code.Status() }
func (e humaError) MarshalJSON() ([]byte, error) { return json.Marshal(e.refusal) }

// These variables are huma's only way to change the form of its errors.
func init() {
	huma.NewError = func(_ int, message string, _ ...error) huma.StatusError {
		return humaError{&api.Error{Code: api.Internal, Message: message}}
	}
	huma.NewErrorWithContext = func(ctx huma.Context, _ int, message string, causes ...error) huma.StatusError {
		e := exchangeOf(ctx.Context())
		e.err = translate(ctx.Operation(), e.route, message, causes)
		refusal := Refusal(e.err)
		if refusal.Code.Passes() {
			ctx.SetHeader("Retry-After", "1")
		}
		return humaError{refusal}
	}
}

// translate gives the first fault that huma has found in a request its code, and a message that names its place.
func translate(op *huma.Operation, route Route, message string, causes []error) error {
	if len(causes) == 0 {
		return api.Errorf(route.invalid(), "%s", message)
	}
	detail, ok := errors.AsType[*huma.ErrorDetail](causes[0])
	if !ok {
		return causes[0]
	}
	for _, p := range op.Parameters {
		if detail.Location == p.In+"."+p.Name {
			return api.Errorf(api.InvalidQuery, "%s must be %s, not %.40q", p.Name, allowed(p.Schema), fmt.Sprint(detail.Value))
		}
	}
	return api.Errorf(route.invalid(), "%s", detail.Message)
}

// allowed says in words which values a parameter may have.
func allowed(s *huma.Schema) string {
	switch {
	case len(s.Enum) > 0:
		return fmt.Sprintf("one of %q", s.Enum)
	case s.Type == huma.TypeBoolean:
		return "true or false"
	case s.Type != huma.TypeInteger:
		return "a " + s.Type
	case s.Maximum != nil:
		return fmt.Sprintf("a whole number from 0 to %.0f", *s.Maximum)
	}
	return "a whole number, 0 or more"
}

func tooLarge(limit int64) error {
	return api.Errorf(api.TooLarge, "the body is over the limit of %s: send less at once", humanize.IBytes(uint64(limit)))
}

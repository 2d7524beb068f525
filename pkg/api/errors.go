package api

import (
	"errors"
	"fmt"
	"net/http"
)

// A Code names a kind of error. Unlike messages, codes are stable.
type Code string

const (
	InvalidName     Code = "invalid_name"
	InvalidBatch    Code = "invalid_batch"
	InvalidSettings Code = "invalid_settings"
	InvalidQuery    Code = "invalid_query"

	Unauthorized Code = "unauthorized"
	Forbidden    Code = "forbidden"

	UnknownModel     Code = "unknown_model"
	NotFound         Code = "not_found" // any other thing, or route
	MethodNotAllowed Code = "method_not_allowed"

	SettingsConflict Code = "settings_conflict"
	EmptyModel       Code = "empty_model"
	Trimmed          Code = "trimmed"
	UnsuitedLog      Code = "unsuited_log" // it has no actions, no failure, or too few episodes
	TooLarge         Code = "too_large"

	// Overloaded and Unavailable pass: send the same request again after Retry-After.
	Overloaded  Code = "overloaded"
	Unavailable Code = "unavailable"

	StorageFull Code = "storage_full"
	Internal    Code = "internal"
)

// Status returns the HTTP status that goes with the code.
func (c Code) Status() int {
	switch c {
	case InvalidName, InvalidBatch, InvalidSettings, InvalidQuery:
		return http.StatusBadRequest
	case Unauthorized:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case UnknownModel, NotFound:
		return http.StatusNotFound
	case MethodNotAllowed:
		return http.StatusMethodNotAllowed
	case SettingsConflict, EmptyModel, Trimmed, UnsuitedLog:
		return http.StatusConflict
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case Overloaded:
		return http.StatusTooManyRequests
	case Unavailable:
		return http.StatusServiceUnavailable
	case StorageFull:
		return http.StatusInsufficientStorage
	}
	return http.StatusInternalServerError
}

// Passes reports whether the same request may succeed a little later.
func (c Code) Passes() bool { return c == Overloaded || c == Unavailable }

// An Error is the body of every answer that is no success.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the *Error that err wraps, or "" if there is none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

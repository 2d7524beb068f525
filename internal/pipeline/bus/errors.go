package bus

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrUnavailable wraps a failure of NATS that may pass.
	ErrUnavailable = errors.New("NATS is unavailable")
	// ErrFull means that a write was refused for lack of room.
	ErrFull = errors.New("the stream or its disk is full")
	// ErrRefused means that NATS's settings or state forbid a request, so that it is no use to repeat it.
	ErrRefused = errors.New("NATS refuses this")
	// ErrNoStream means that a model's stream does not exist: the model was
	// deleted, or NATS has lost it.
	ErrNoStream = errors.New("the model's stream is missing from NATS")

	errNoLeader = errors.New("a stream has no leader. If that lasts, the cluster lacks a majority, or has reached max_file_store: raise that, or delete a model")
)

// LacksRoom reports whether NATS has refused a write until its operator makes room or raises a limit.
func LacksRoom(err error) bool { return errors.Is(err, ErrFull) || errors.Is(err, ErrRefused) }

// The JetStream errors that nats.go has no names for.
const (
	codeAccountResources = 10002
	codeInsufficient     = 10023
	codeMaxStreams       = 10027
	codeStorageExceeded  = 10047
	codeNotClustered     = 10074
	codeStoreFailed      = 10077 // for a stream at its limit, and for one that is closing
	codeSizeRequired     = 10113
	codeSizeTooLarge     = 10122
	codeWriteInFlight    = 10164 // a cluster's wrong sequence, while the other write is being replicated
	codeAtomicDisabled   = 10174
)

// codeOf returns the code of a JetStream error, or 0.
func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// classify wraps an error from nats.go in one of this package's.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("%w: a message is larger than its max_payload. Raise that to 1MB", ErrRefused)
	}
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		err = errNoLeader
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		cause := refusal.Description
		switch refusal.ErrorCode {
		case jetstream.JSErrCodeStreamNotFound:
			return ErrNoStream
		case codeMaxStreams:
			return fmt.Errorf("%w: %s. Delete a model, or raise the account's max_streams", ErrRefused, cause)
		case codeNotClustered:
			return fmt.Errorf("%w: %s. Unset BRINK_STREAM_REPLICAS", ErrRefused, cause)
		case codeSizeRequired, codeSizeTooLarge:
			return fmt.Errorf("%w: %s. Set BRINK_STREAM_MAX_BYTES within the account's limits", ErrRefused, cause)
		case codeAccountResources, codeInsufficient, codeStorageExceeded:
			return fmt.Errorf("%w: %s", ErrFull, cause)
		case codeStoreFailed:
			if strings.Contains(cause, "maximum") || strings.Contains(cause, "no space left") {
				return fmt.Errorf("%w: %s", ErrFull, cause)
			}
		}
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

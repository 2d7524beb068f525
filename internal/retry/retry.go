// Package retry repeats work that has failed, after pauses that double.
package retry

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"
	"unicode"

	"github.com/cenkalti/backoff/v7"
)

// A Policy says how long to pause between attempts. Each pause varies at random
// by a quarter, so that a fleet does not come back all at once.
type Policy struct {
	First, Longest time.Duration
	// Patience is how long to keep trying. Zero means until the context ends.
	Patience time.Duration
}

// Store suits a call to NATS or Redis that has to succeed in the end.
var Store = Policy{First: 50 * time.Millisecond, Longest: time.Second}

// Do calls attempt until it succeeds or returns a [Final] error, or until ctx or
// the patience ends. It returns the last attempt's own error.
func (p Policy) Do(ctx context.Context, attempt func() error) error {
	operation := func() (struct{}, error) { return struct{}{}, attempt() }
	_, err := backoff.Retry(ctx, operation, backoff.WithBackOff(p.Pauses()), backoff.WithMaxElapsedTime(p.Patience))
	if failure := backoff.AsRetryError(err); failure != nil {
		return failure.LastErr
	}
	return err
}

// Pauses returns the policy's pauses, for a caller that schedules its own attempts.
func (p Policy) Pauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: p.First, MaxInterval: p.Longest, Multiplier: 2, RandomizationFactor: 0.25}
}

// Final marks an error that another attempt would not mend. Final(nil) is nil.
func Final(err error) error { return backoff.Permanent(err) }

// After marks an error that is to be tried again after the given pause or up to a quarter more, in place of the policy's.
func After(pause time.Duration, err error) error {
	return backoff.RetryAfter(pause+rand.N(pause/4+1), err)
}

// IsFinal reports whether an error has been marked by [Final].
func IsFinal(err error) bool { return errors.Is(err, backoff.ErrPermanent) }

// LastError remembers how the last attempt ended, so that a loop can log each
// new cause once. The zero value remembers a success.
type LastError struct{ text string }

// Changed records an outcome, and reports whether it differs from the last.
// Digits do not count, since ports and positions vary under one cause.
func (l *LastError) Changed(err error) bool {
	previous := l.text
	l.text = ""
	if err != nil {
		l.text = strings.Join(strings.FieldsFunc(err.Error(), unicode.IsDigit), "#")
	}
	return l.text != previous
}

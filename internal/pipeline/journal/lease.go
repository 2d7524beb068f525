package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"
)

// A Lease is the right to write one journal for a while.
type Lease struct {
	Journal string

	// Fence is checked by every commit. It is random, because a counter would
	// hand out old values again after the store lost data.
	Fence string
}

var errNoFence = errors.New("journal lease did not come from Acquire")

func (l Lease) check() error {
	if l.Fence == "" {
		return errNoFence
	}
	return checkName(l.Journal)
}

// Acquire leases a journal for ttl by the store's clock, or returns ErrHeld.
func (s *Store) Acquire(ctx context.Context, name string, ttl time.Duration) (Lease, error) {
	lease := Lease{Journal: name, Fence: rand.Text()}
	if err := s.hold(ctx, lease, ttl, true, ErrHeld); err != nil {
		return Lease{}, err
	}
	return lease, nil
}

// Renew makes a lease last for ttl from now, or returns ErrFenced.
func (s *Store) Renew(ctx context.Context, lease Lease, ttl time.Duration) error {
	return s.hold(ctx, lease, ttl, false, ErrFenced)
}

// RenewAll renews leases in one call, and returns those that have ended.
func (s *Store) RenewAll(ctx context.Context, leases []Lease, ttl time.Duration) (ended []Lease, err error) {
	if len(leases) == 0 {
		return nil, nil
	}
	return s.backend.hold(ctx, leases, ttl, false)
}

// Release ends a lease. It does nothing to one that has ended already.
func (s *Store) Release(ctx context.Context, lease Lease) error {
	return s.hold(ctx, lease, 0, false, nil)
}

func (s *Store) hold(ctx context.Context, lease Lease, ttl time.Duration, take bool, refusal error) error {
	if err := lease.check(); err != nil {
		return err
	}
	refused, err := s.backend.hold(ctx, []Lease{lease}, ttl, take)
	if len(refused) > 0 {
		return refusal
	}
	return err
}

// Attend counts a member in a group for the next ttl, and returns the group's
// live members in sorted order. A ttl of zero leaves the group. Writers use it
// to learn how many of them share the journals.
func (s *Store) Attend(ctx context.Context, group, member string, ttl time.Duration) ([]string, error) {
	if err := checkName(group); err != nil {
		return nil, err
	}
	members, err := s.backend.attend(ctx, group, member, ttl)
	slices.Sort(members)
	return members, err
}

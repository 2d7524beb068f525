package dataset

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	// A sample holds at most so many states, and so many values over all their features.
	sampleStates, sampleValues = 2_000_000, 48_000_000

	// A sample holds at least so many pieces of an episode that is too long for it.
	fewestPieces = 16
	// usualSteps is the length that an episode is taken to have while it is still running.
	usualSteps = 500
)

// A Sampler keeps a bounded sample of the whole episodes that a log has to learn.
// A log that fits is its own sample. Otherwise recent episodes and rare failures
// are more likely to be kept, and each one's Weight makes up for that.
//
// The sample is a function of the settings and of the log so far. It is
// priority sampling, with a hash of each episode's number for its chance.
type Sampler struct {
	reader *Reader
	seed   uint64
	room   int // in states

	begun, ended, failed uint64 // learned episodes
	kept                 []candidate
	states               int     // of kept
	cutOff               float64 // the highest priority that has been dropped
}

type candidate struct {
	*Episode
	appeal, priority float64
}

// NewSampler returns a sampler that stands before a log's first batch.
func NewSampler(schema *spec.Schema) *Sampler {
	return newSampler(schema, min(sampleStates, sampleValues/len(schema.Features())))
}

func newSampler(schema *spec.Schema, room int) *Sampler {
	s := &Sampler{seed: schema.Settings().Seed, room: room}
	s.reader = NewReader(schema, Options{StatesOnly: true, Keep: s.follows, MaxSteps: room / fewestPieces})
	return s
}

// uniform returns a number in (0, 1] that depends on its arguments and the seed alone.
func (s *Sampler) uniform(use, number uint64) float64 {
	return 1 - rand.New(rand.NewPCG(s.seed<<1|use, number*0x9E3779B97F4A7C15)).Float64()
}

// follows picks among the episodes that begin while more are running than memory could hold.
func (s *Sampler) follows(e *Episode) bool {
	if !e.Mode.Learns() {
		return false
	}
	s.begun++
	e.Weight = max(1, float64(s.reader.Running())/float64(max(s.room/usualSteps, 64)))
	return s.uniform(0, s.begun)*e.Weight <= 1
}

// Add takes the log's next batch.
func (s *Sampler) Add(position uint64, batch *episode.Batch) {
	ended, _ := s.reader.Add(position, batch) // only a strict reader fails
	for _, e := range ended {
		s.offer(e)
	}
}

// AddAll takes the log's next batches.
func (s *Sampler) AddAll(ctx context.Context, source episode.Source) error {
	return source(func(position uint64, batch *episode.Batch) error {
		s.Add(position, batch)
		return ctx.Err()
	})
}

func (s *Sampler) offer(e *Episode) {
	s.ended++
	appeal := e.Weight * math.Sqrt(float64(s.ended))
	if e.Failed() {
		s.failed++
		appeal *= float64(s.ended) / float64(s.failed)
	}
	if c := (candidate{e, appeal, appeal / s.uniform(1, s.ended)}); c.priority > s.cutOff {
		s.kept, s.states = append(s.kept, c), s.states+e.States.Len()
	}
	if s.states > s.room+s.room/4 { // sorting now and then gives the same sample as after every episode
		s.shrink()
	}
}

// shrink drops the episodes of the lowest priority until the rest fit.
func (s *Sampler) shrink() {
	slices.SortStableFunc(s.kept, func(a, b candidate) int { return cmp.Compare(b.priority, a.priority) })
	for last := len(s.kept) - 1; s.states > s.room; last-- {
		s.cutOff, s.states = s.kept[last].priority, s.states-s.kept[last].States.Len()
		s.kept = slices.Delete(s.kept, last, last+1)
	}
}

// Sample returns the sample of the log so far, by ordinal, with the episodes that have not ended.
func (s *Sampler) Sample() []*Episode {
	now := *s
	now.kept = slices.Clone(s.kept)
	for _, e := range s.reader.Unfinished() {
		now.offer(e)
	}
	now.shrink()
	sample := make([]*Episode, len(now.kept))
	for i, c := range now.kept {
		weighted := *c.Episode
		weighted.Weight *= max(1, now.cutOff/c.appeal)
		sample[i] = &weighted
	}
	slices.SortFunc(sample, func(a, b *Episode) int {
		return cmp.Or(byOrdinal(a, b), cmp.Compare(a.Position, b.Position), cmp.Compare(a.FirstStep, b.FirstStep))
	})
	return sample
}

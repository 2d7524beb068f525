package study

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/objects"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// resultFormat is part of a result's name too, so a release never meets a result of another format.
	resultFormat = 2

	// A model keeps its latest results that fit both of these.
	keptResults = 32
	keptBytes   = 128 << 20
)

// Results are the stored results of one model's studies, the latest for each question.
type Results struct{ bucket objects.Bucket }

func ResultsOf(b *bus.Bus, id string) Results {
	return Results{b.Objects("STUDIES", id)}
}

// Put stores a result, and evicts the oldest others to make room.
func (s Results) Put(ctx context.Context, q Question, result Result) error {
	header, err := json.Marshal(result.Header)
	if err != nil {
		return err
	}
	w := wire.Writer{resultFormat}
	w.Bytes(header)
	w.Bytes(result.Answer)
	w.Bytes(result.Account)
	if len(w) > keptBytes {
		return api.Errorf(api.TooLarge, "the study's result has %s; the limit is %s: ask about one agent", humanize.IBytes(uint64(len(w))), humanize.IBytes(keptBytes))
	}
	if err := s.bucket.Evict(ctx, keptResults-1, int64(keptBytes-len(w))); err != nil {
		return err
	}
	return s.bucket.Replace(ctx, q.name(), w)
}

// ID returns what tells a question's stored result from every other, or "" if there is none.
func (s Results) ID(ctx context.Context, q Question) (string, error) {
	info, err := s.bucket.Stat(ctx, q.name())
	if errors.Is(err, objects.ErrNotFound) {
		return "", nil
	}
	return info.ID, err
}

// Get returns a question's result, or nil if there is none. One that is damaged counts as none, and so is worked out again.
func (s Results) Get(ctx context.Context, q Question) (*Result, error) {
	data, err := s.bucket.Get(ctx, q.name())
	if errors.Is(err, objects.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := wire.NewReader(data)
	r.U8()
	header := r.Bytes()
	result := &Result{Answer: r.Bytes(), Account: r.Bytes()}
	if err := r.Finish(); err != nil {
		return nil, err
	}
	return result, json.Unmarshal(header, &result.Header)
}

package study

import (
	"testing"
	"time"

	"github.com/brink-rl/brink/pkg/api"
)

func TestWhichResultsServe(t *testing.T) {
	ended := time.Unix(1000, 0)
	studied := Version{Generation: 2, Position: 10, Transitions: 1000}
	slightlyLater, muchLater := Version{Generation: 2, Position: 11, Transitions: 1099}, Version{Generation: 2, Position: 12, Transitions: 1100}
	refitted := studied
	refitted.Forecast++
	for _, c := range []struct {
		name    string
		kind    Kind
		seen    Version
		failure api.Code
		age     time.Duration // of a result that took a second
		want    bool
	}{
		{"the same version", Repair, studied, "", time.Hour, true},
		{"a replica that is behind", Repair, Version{Generation: 2, Position: 9}, "", time.Hour, true},
		{"a view of an earlier forecast", Modes, refitted, "", time.Hour, false},
		{"a study that uses no forecast", Rules, refitted, "", time.Hour, true},
		{"a rebuild", Trust, Version{Generation: 3, Position: 10}, "", 0, false},
		{"a little more, while resting", Repair, slightlyLater, "", 9 * time.Second, true},
		{"a little more, after the rest", Repair, slightlyLater, "", 10 * time.Second, false},
		{"a tenth more", Repair, muchLater, "", 0, false},
		{"a view, while resting", Trust, muchLater, "", 9 * time.Second, true},
		{"a view, after the rest", Trust, muchLater, "", 10 * time.Second, false},
		{"an unsuited log", Repair, studied, api.UnsuitedLog, time.Hour, true},
		{"a model that is no longer empty", Modes, muchLater, api.EmptyModel, 0, false},
		{"a recent failure", Repair, muchLater, api.Internal, 59 * time.Second, true},
		{"an old failure", Repair, studied, api.Internal, time.Minute, false},
	} {
		h := Header{Version: studied, Started: ended.Add(-time.Second), Ended: ended}
		if c.failure != "" {
			h.Error = &api.Error{Code: c.failure}
		}
		if got := h.Serves(Request{Question{Kind: c.kind}, c.seen}, ended.Add(c.age)); got != c.want {
			t.Errorf("%s: %v", c.name, got)
		}
	}
}

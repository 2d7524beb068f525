package tune

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/search/checkpoint"
	"github.com/brink-rl/brink/pkg/policy/more"
)

var format = checkpoint.Format{Name: "brink-tune", Version: 1}

// saved is the content of a checkpoint.
type saved[Search any] struct {
	Command []string `json:"command"`
	Search  Search   `json:"search"`
}

// load replaces a new search by the one in the checkpoint, if there is one, and
// returns the command that scored it. Settings that were not given are the checkpoint's, whatever today's defaults are.
func (s *search) load(path string, given Settings) (command []string, err error) {
	var file saved[json.RawMessage]
	if err := format.Load(path, &file); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	// The settings say which optimiser the rest describes, so they are read first.
	var head struct{ Settings Settings }
	if err := json.Unmarshal(file.Search, &head); err != nil {
		return nil, fmt.Errorf("the checkpoint %s is damaged: %w", path, err)
	}
	s.Settings.Population = cmp.Or(given.Population, head.Settings.Population)
	s.Settings.EntropyStep = cmp.Or(given.EntropyStep, head.Settings.EntropyStep)
	if o, isMORE := s.Optimizer.(*more.Optimizer); isMORE {
		o.Adaptive = false // unless the checkpoint says so
	}
	if flags := checkpoint.FlagsToResume(head.Settings, s.Settings); flags != "" {
		return nil, fmt.Errorf("%s holds a search with %s. Pass that to resume it, or name another checkpoint", path, console.Text(flags))
	}
	if err := json.Unmarshal(file.Search, s); err != nil {
		return nil, fmt.Errorf("the checkpoint %s is damaged: %w", path, err)
	}
	if len(file.Command) == 0 || !s.consistent() {
		return nil, fmt.Errorf("the checkpoint %s is damaged: its parts disagree", path)
	}
	return file.Command, nil
}

// consistent checks what next and record rely on, and draws the generation's points.
func (s *search) consistent() bool {
	d, r := s.Settings.Dimensions, s.Result
	if len(s.Settings.Mean) != d || len(s.Settings.Spread) != d {
		return false
	}
	if s.Optimizer == nil || s.Optimizer.Distribution().Dim() != d || r.Evaluations > 0 && len(r.Best) != d {
		return false
	}
	s.draw()
	return len(s.points) == s.Settings.Population+1 && len(s.Scores) <= len(s.points) &&
		r.Evaluations == r.Generations*len(s.points)+len(s.Scores)
}

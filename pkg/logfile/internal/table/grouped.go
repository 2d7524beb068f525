package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/brink-rl/brink/pkg/logfile/internal/npz"
)

// A groupedTable reads Brink's and imitation's .npz layouts, as a row for each state.
type groupedTable struct {
	*arrayTable
	starts  []int // each episode's first row, and then the number of rows
	per     []unit
	ends    int // the column of episode_ends, or -1
	episode int
}

// A unit is what an array has one row for.
type unit uint8

const (
	perState unit = iota
	perStep
	perEpisode // which its last row holds
	perEpisodeThroughout
)

func groupArrays(arrays *arrayTable, states *npz.Array) (Table, error) {
	t := &groupedTable{arrayTable: arrays, ends: -1}
	t.rows = states.Len()
	if err := t.readStarts(states); err != nil {
		return nil, err
	}
	episodes := len(t.starts) - 1
	t.per = make([]unit, len(t.cursors))
	for i, c := range t.cursors {
		isOutcome := c.Name == "episode_ends" || c.Name == "episode_causes" || c.Name == "terminal"
		isOfSteps := slices.Contains([]string{"actions", "acts", "rewards", "rews", "action_probabilities"}, c.Name)
		switch {
		case c.Array == states:
		case c.Name == "episode_names" || c.Name == "episode_agents":
			t.per[i] = perEpisodeThroughout
			if c.Len() != episodes {
				t.misfit(i, fmt.Sprintf("there are %d episodes", episodes))
			}
		case c.Len() == t.rows-episodes && !isOutcome:
			t.per[i] = perStep
		case isOfSteps:
			t.misfit(i, fmt.Sprintf("there are %d steps", t.rows-episodes))
		case c.Len() == episodes:
			t.per[i] = perEpisode
		case c.Len() != t.rows || isOutcome:
			t.misfit(i, fmt.Sprintf("there are %d episodes of %d steps in all", episodes, t.rows-episodes))
		}
		switch {
		case c.Name != "episode_ends" && c.Name != "episode_causes":
		case t.columns[i].Kind == Unreadable:
			return nil, fmt.Errorf("array %q %s", c.Name, t.columns[i].Problem)
		case c.Name == "episode_ends":
			t.ends, t.columns[i] = i, Column{Name: "end", Kind: Text}
		default:
			t.columns[i].Name = "cause"
		}
	}
	return t, nil
}

// readStarts reads each episode's number of steps or, in imitation's layout, the
// running totals for all episodes but the last.
func (t *groupedTable) readStarts(states *npz.Array) error {
	c := cursor{Array: t.archive.Array("episode_lengths")}
	areTotals := c.Array == nil
	if areTotals {
		c.Array = t.archive.Array("indices")
	}
	if c.Type.IsText() || c.Width() != 1 || c.Len() > t.rows || states.Width() == 0 || states.Type.Kind == npz.Other {
		return fmt.Errorf("array %q must hold a whole number for each episode, and %q a row of numbers (no pickle) for each state", c.Name, states.Name)
	}
	t.starts = []int{0}
	steps := 0
	for i := range c.Len() {
		if err := c.seek(i); err != nil {
			return err
		}
		length := c.Type.Number(c.row)
		if areTotals {
			length -= float64(steps)
		}
		if length < 0 || length != math.Trunc(length) || length > 1<<36 {
			return fmt.Errorf("array %q, row %d: it gives an episode %v steps", c.Name, i, length)
		}
		steps += int(length)
		t.starts = append(t.starts, steps+i+1)
	}
	if areTotals {
		t.starts = append(t.starts, max(t.rows, steps+len(t.starts)))
	}
	if episodes := len(t.starts) - 1; t.starts[episodes] != t.rows {
		return fmt.Errorf("array %q has %d rows, but %q gives %d episodes of %d steps in all, which need %d. Save each episode's final state too",
			states.Name, t.rows, c.Name, episodes, steps, t.starts[episodes])
	}
	return nil
}

func (t *groupedTable) Episode() int { return t.episode }

func (t *groupedTable) Next() error {
	err := t.arrayTable.Next()
	if err == nil && t.row == t.starts[t.episode+1] {
		t.episode++
	}
	return err
}

// rowOf returns the row of an array that belongs to a row of the table, or -1.
func (t *groupedTable) rowOf(column, row, episode int) int {
	isLast := row+1 == t.starts[episode+1]
	switch per := t.per[column]; {
	case per == perState:
		return row
	case per == perStep && !isLast:
		return row - episode
	case per == perEpisode && isLast || per == perEpisodeThroughout:
		return episode
	}
	return -1
}

func (t *groupedTable) Floats(column int, to []float32) ([]float32, error) {
	if row := t.rowOf(column, t.row, t.episode); row >= 0 {
		return t.cursors[column].floats(row, to)
	}
	return to, nil
}

func (t *groupedTable) Text(column int) (string, error) {
	row := t.rowOf(column, t.row, t.episode)
	if row < 0 {
		return "", nil
	}
	text, err := t.cursors[column].text(row)
	if err != nil || column != t.ends {
		return text, err
	}
	switch text {
	case "0", "truncated":
		return "truncated", nil
	case "1", "fatal":
		return "fatal", nil
	case "2", "safe":
		return "safe", nil
	}
	return "", errors.New("it is not 0 (truncated), 1 (fatal) or 2 (safe)")
}

func (t *groupedTable) Where(place int64, column int) string {
	row := int(place)
	episode := sort.SearchInts(t.starts, row+1) - 1
	step := fmt.Sprintf("episode %d, step %d", episode, row-t.starts[episode])
	if column < 0 || t.rowOf(column, row, episode) < 0 {
		return step
	}
	return fmt.Sprintf("%s (%s)", t.arrayTable.Where(int64(t.rowOf(column, row, episode)), column), step)
}

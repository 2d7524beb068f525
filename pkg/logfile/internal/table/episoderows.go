package table

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"
)

// episodeRows reads a Parquet file with a row for each episode and a list for
// each column, as Hugging Face datasets of trajectories have. Cells that are no
// lists hold for each of the episode's rows.
type episodeRows struct {
	*parquetTable
	states      int // the column that says how many rows an episode has
	item, items int
	split       []splitCell // by column
}

// A splitCell is a list, cut into its items.
type splitCell struct {
	row   int64
	items [][]parquet.Value
}

// asEpisodeRows returns t itself unless it has a list of states beside a list of steps.
func asEpisodeRows(t *parquetTable) Table {
	find := func(names []string, depth int) int {
		return slices.IndexFunc(t.columns, func(c Column) bool { return slices.Contains(names, c.Name) && len(c.Shape) >= depth })
	}
	states, rewards := find(stateLists, 2), find(rewardLists, 0)
	if states < 0 || t.leaves[states].number == nil || find(stepLists, 1) < 0 || rewards >= 0 && t.columns[rewards].Shape == nil {
		return t
	}
	for i, l := range t.leaves {
		if column := &t.columns[i]; l.isList() && l.number != nil && len(column.Shape) > 1 {
			column.Shape = column.Shape[1:]
		} else if l.isList() && l.number != nil {
			column.Shape = nil
		}
	}
	if find(episodeIDs, 0) < 0 {
		t.columns = append(t.columns, Column{Name: "episode", Kind: Text})
	}
	return &episodeRows{parquetTable: t, states: states, split: make([]splitCell, len(t.leaves))}
}

func (t *episodeRows) Next() error {
	for t.item++; t.item >= t.items; {
		if err := t.parquetTable.Next(); err != nil {
			return err
		}
		states, err := t.itemsOf(t.states)
		if err != nil {
			return fmt.Errorf("%s: %w", t.parquetTable.Where(t.row, t.states), err)
		}
		t.item, t.items = 0, len(states)
	}
	return nil
}

func (t *episodeRows) itemsOf(column int) ([][]parquet.Value, error) {
	l, split := t.leaves[column], &t.split[column]
	if split.row == t.row {
		return split.items, nil
	}
	if err := l.seek(t.row); err != nil {
		return nil, err
	}
	if len(l.cell) == maxCellValues {
		return nil, fmt.Errorf("the list has over %d values, which is the limit. Write a row for each step, of features and not images", maxCellValues-1)
	}
	split.row, split.items = t.row, split.items[:0]
	for start, i := 0, 1; i <= len(l.cell) && !isNull(l.cell); i++ {
		if i == len(l.cell) || l.cell[i].RepetitionLevel() <= 1 {
			split.items, start = append(split.items, l.cell[start:i]), i
		}
	}
	return split.items, nil
}

// cell returns a column's values in the current row.
func (t *episodeRows) cell(column int) ([]parquet.Value, error) {
	if l := t.leaves[column]; !l.isList() {
		err := l.seek(t.row)
		return l.cell, err
	}
	items, err := t.itemsOf(column)
	if n := len(items); err == nil && n > 0 && n != t.items && n != t.items-1 {
		err = fmt.Errorf("it has %d items, but there are %d states. Give it one for each step", n, t.items)
	}
	if err != nil || t.item >= len(items) {
		return nil, err
	}
	return items[t.item], nil
}

func (t *episodeRows) Floats(column int, to []float32) ([]float32, error) {
	if column == len(t.leaves) {
		return append(to, float32(t.row-1)), nil
	}
	cell, err := t.cell(column)
	if err != nil {
		return to, err
	}
	return t.leaves[column].floats(cell, to)
}

func (t *episodeRows) Text(column int) (string, error) {
	if column == len(t.leaves) {
		return strconv.FormatInt(t.row-1, 10), nil
	}
	cell, err := t.cell(column)
	if err != nil {
		return "", err
	}
	return t.leaves[column].text(cell), nil
}

func (t *episodeRows) Place() int64 { return t.row<<itemBits | int64(t.item+1) }

func (t *episodeRows) Where(place int64, column int) string {
	return whereInBlock(place, t.columns, column)
}

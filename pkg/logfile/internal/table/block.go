package table

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The names by which a record shows that it holds many rows.
var (
	stateLists  = []string{"obs", "observations", "states"}
	rewardLists = []string{"rewards", "rews", "reward"}
	flagLists   = []string{"dones", "terminals", "terminations", "terminateds"}
	stepLists   = slices.Concat(rewardLists, flagLists, []string{"actions", "acts"})
	episodeIDs  = []string{"episode", "eps_id", "episode_id"}
)

// A place holds the number of a record, and below it the number of a row within a block.
const itemBits = 26

func whereInBlock(place int64, columns []Column, column int) string {
	if item := place & (1<<itemBits - 1); item > 0 {
		return where(fmt.Sprintf("row %d, item", place>>itemBits), item, columns, column)
	}
	return where("row", place>>itemBits, columns, column)
}

// A block is a JSON record with a list for each column: an RLlib SampleBatch, or
// a whole episode. Cells that are no lists hold for each of its rows.
type block struct {
	items      [][]string // by column; nil where the cell is no list
	item, rows int
}

// next fills the cells with the block's next row, if it has one.
func (b *block) next(cells []string) bool {
	if b.item == b.rows {
		return false
	}
	for column, items := range b.items {
		if b.item < len(items) {
			cells[column] = items[b.item]
		} else if items != nil {
			cells[column] = ""
		}
	}
	b.item++
	return true
}

// cell returns the current record's first cell under one of the names.
func (t *jsonTable) cell(names ...string) string {
	for _, name := range names {
		if column, known := t.index[name]; known && t.cells[column] != "" {
			return t.cells[column]
		}
	}
	return ""
}

// startBlock begins a block if the current record is one. A whole episode shows
// by its list of states beside a list of rewards, actions or flags; a row that
// holds an image has at most one of those as a list.
func (t *jsonTable) startBlock() (bool, error) {
	isList := func(cell string) bool { return strings.HasPrefix(cell, "[") }
	isBatch := slices.Contains([]string{"SampleBatch", "MultiAgentBatch"}, t.cell("type"))
	if !isBatch {
		states, rewards := t.cell(stateLists...), t.cell(rewardLists...)
		if !isList(states) || !isList(strings.TrimSpace(states[1:])) || !isList(t.cell(stepLists...)) || rewards != "" && !isList(rewards) {
			return false, nil
		}
	}
	t.block = block{items: make([][]string, len(t.cells))}
	for column, cell := range t.cells {
		if isList(cell) {
			t.block.items[column] = itemsOf(cell)
		}
	}
	if err := t.measureBlock(); err != nil {
		return false, err
	}
	if isBatch || t.cell(flagLists...) != "" && t.block.isRectangular() {
		return true, nil
	}
	return true, t.nameEpisode()
}

// measureBlock takes the number of rows from the states. The other lists that
// matter have as many items, or one fewer.
func (t *jsonTable) measureBlock() error {
	b := &t.block
	for _, name := range slices.Concat(stateLists, []string{"new_obs", "next_observations"}, stepLists, []string{"eps_id", "truncateds"}) {
		column, known := t.index[name]
		if !known || b.items[column] == nil {
			continue
		}
		if n := len(b.items[column]); b.rows == 0 {
			b.rows = n
		} else if n != b.rows && n != b.rows-1 {
			return fmt.Errorf("%q has %d items, but there are %d states. Give it one for each step", name, n, b.rows)
		}
	}
	if b.rows == 0 && t.cell("type") == "MultiAgentBatch" {
		return errors.New("it is a batch of several policies. Write the batches of each policy to a file of their own")
	}
	return nil
}

func (b *block) isRectangular() bool {
	return !slices.ContainsFunc(b.items, func(items []string) bool { return len(items) == b.rows-1 && items != nil })
}

// nameEpisode names a whole episode after its record, unless it has a name.
func (t *jsonTable) nameEpisode() (err error) {
	if t.cell(episodeIDs...) != "" {
		return nil
	}
	column, known := t.index["episode"]
	if !known {
		if column, err = t.addColumn("episode"); err != nil {
			return err
		}
	}
	t.cells[column] = strconv.FormatInt(t.records-1, 10)
	return nil
}

func itemsOf(list string) []string {
	d := jsontext.NewDecoder(strings.NewReader(list), jsontext.AllowInvalidUTF8(true))
	items := []string{}
	for _, err := d.ReadToken(); err == nil && d.PeekKind() != ']'; {
		var value jsontext.Value
		if value, err = d.ReadValue(); err == nil {
			items = append(items, cellOf(value))
		}
	}
	return items
}

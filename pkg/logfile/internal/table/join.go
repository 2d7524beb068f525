package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
)

// A Part is one of the files that a table was cut into.
type Part struct {
	Name    string
	Columns []Column
	Open    func() (Table, error)
}

// A joinedTable reads parts one after another, with one open at a time.
type joinedTable struct {
	parts   []Part
	columns []Column
	sources [][]int // for each part and column, the part's own column, or -1

	open  Table
	bases []int64 // for each part so far, what is added to its places
	place int64
}

// Join returns the rows of all the parts. Their columns are matched by name.
func Join(parts []Part) Table {
	t := &joinedTable{parts: parts}
	index := map[string]int{}
	for _, part := range parts {
		for _, column := range part.Columns {
			if i, known := index[column.Name]; !known {
				index[column.Name], t.columns = len(t.columns), append(t.columns, column)
			} else if t.columns[i].Kind == Blank {
				t.columns[i] = column
			}
		}
	}
	for _, part := range parts {
		sources := slices.Repeat([]int{-1}, len(t.columns))
		for i, column := range part.Columns {
			if column.Kind != Unreadable {
				sources[index[column.Name]] = i
			}
		}
		t.sources = append(t.sources, sources)
	}
	return t
}

func (t *joinedTable) Columns() []Column { return t.columns }
func (t *joinedTable) Place() int64      { return t.place }

func (t *joinedTable) Next() (err error) {
	for {
		if t.open == nil {
			if len(t.bases) == len(t.parts) {
				return io.EOF
			}
			t.bases = append(t.bases, t.place+1)
			t.open, err = t.parts[len(t.bases)-1].Open()
		}
		part := len(t.bases) - 1
		if err == nil && len(t.open.Columns()) != len(t.parts[part].Columns) {
			err = errors.New("it changed while it was read. Let its writer finish")
		}
		if err == nil {
			err = t.open.Next()
		}
		if err == nil {
			t.place = t.bases[part] + t.open.Place()
			return nil
		} else if !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s: %w", t.parts[part].Name, err)
		}
		err = t.Close()
	}
}

func (t *joinedTable) Floats(column int, to []float32) ([]float32, error) {
	if own := t.sources[len(t.bases)-1][column]; own >= 0 {
		return t.open.Floats(own, to)
	}
	return to, nil
}

func (t *joinedTable) Text(column int) (string, error) {
	if own := t.sources[len(t.bases)-1][column]; own >= 0 {
		return t.open.Text(own)
	}
	return "", nil
}

// Where opens the part again, since only it knows how its places are counted.
func (t *joinedTable) Where(place int64, column int) string {
	part := sort.Search(len(t.bases), func(i int) bool { return t.bases[i] > place }) - 1
	opened, err := t.parts[part].Open()
	if err != nil {
		return t.parts[part].Name
	}
	defer opened.Close()
	if column >= 0 {
		column = min(t.sources[part][column], len(opened.Columns())-1)
	}
	return t.parts[part].Name + ", " + opened.Where(place-t.bases[part], column)
}

func (t *joinedTable) Close() (err error) {
	if t.open != nil {
		err, t.open = t.open.Close(), nil
	}
	return err
}

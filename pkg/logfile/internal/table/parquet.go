package table

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
)

// A parquetTable reads only the columns that it is asked for, a page at a time.
type parquetTable struct {
	columns   []Column
	leaves    []*leaf
	row, rows int64
}

func openParquet(content *io.SectionReader) (opened Table, err error) {
	defer recoverDamage(&err)
	if content.Size() < 12 || !startsWith(io.NewSectionReader(content, content.Size()-4, 4), "PAR1") {
		return nil, errors.New("the Parquet file has no footer, so it is cut off or its writer was never closed. Close the writer, or copy the file again")
	}
	file, err := parquet.OpenFile(content, content.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, damagedParquet(err)
	}
	if err := checkUnpacked(file); err != nil {
		return nil, err
	}
	t := &parquetTable{rows: file.NumRows()}
	for _, column := range file.Root().Columns() {
		t.addLeaves(column, column.Name())
	}
	if len(t.columns) > MaxColumns {
		return nil, errTooManyColumns
	}
	for i, l := range t.leaves {
		if err := l.survey(&t.columns[i], t.rows); err != nil {
			return nil, fmt.Errorf("column %.60q: %w", t.columns[i].Name, err)
		}
	}
	return asEpisodeRows(t), nil
}

// checkUnpacked counts each value as at least a byte, since a run of equal
// values takes almost no room even before compression.
func checkUnpacked(file *parquet.File) error {
	limit := MaxUnpacked(file.Size())
	room := limit
	for _, group := range file.Metadata().RowGroups {
		for _, chunk := range group.Columns {
			size := max(chunk.MetaData.TotalUncompressedSize, chunk.MetaData.NumValues, 0)
			if size > room {
				return fmt.Errorf("it unpacks to over %d bytes, the limit for a file of this size. Write it without compression and dictionaries", limit)
			}
			room -= size
		}
	}
	return nil
}

// addLeaves names each leaf by its path, without the levels that only make a list.
func (t *parquetTable) addLeaves(column *parquet.Column, name string) {
	if column.Leaf() {
		t.columns, t.leaves = append(t.columns, Column{Name: name}), append(t.leaves, newLeaf(column))
		return
	}
	for _, child := range column.Columns() {
		if len(column.Columns()) == 1 && (child.Repeated() || column.Repeated()) {
			t.addLeaves(child, name)
		} else {
			t.addLeaves(child, name+"."+child.Name())
		}
	}
}

func (t *parquetTable) Columns() []Column { return t.columns }
func (t *parquetTable) Place() int64      { return t.row }

func (t *parquetTable) Where(place int64, column int) string {
	return where("row", place, t.columns, column)
}

func (t *parquetTable) Next() error {
	if t.row >= t.rows {
		return io.EOF
	}
	t.row++
	return nil
}

func (t *parquetTable) Floats(column int, to []float32) ([]float32, error) {
	l := t.leaves[column]
	if err := l.seek(t.row); err != nil {
		return to, err
	}
	return l.floats(l.cell, to)
}

func (t *parquetTable) Text(column int) (string, error) {
	l := t.leaves[column]
	if err := l.seek(t.row); err != nil {
		return "", err
	}
	return l.text(l.cell), nil
}

func (t *parquetTable) Close() error {
	for _, l := range t.leaves {
		l.rewind()
	}
	return nil
}

func damagedParquet(cause any) error {
	return fmt.Errorf("the Parquet data is damaged (%.200s). Copy or write the file again", fmt.Sprint(cause))
}

// recoverDamage turns into an error the panics that the library meets on damaged data.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damagedParquet(cause)
	}
}

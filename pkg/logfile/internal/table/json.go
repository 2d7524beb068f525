package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A jsonTable reads objects, one after another or in one array. An object is a
// row, or a block of rows.
type jsonTable struct {
	textRow
	index   map[string]int // of the columns, by name
	input   *recordLimit
	decoder *jsontext.Decoder
	records int64
	path    []byte
	block   block
	rows    int64 // in the file
}

// openJSON reads the file once to find every key, and rewinds.
func openJSON(text func() io.Reader) (Table, error) {
	t := &jsonTable{index: map[string]int{}}
	t.rewind(text())
	for ; ; t.rows++ {
		if err := t.Next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for i, cell := range t.cells {
			t.columns[i].observe(cell)
		}
	}
	t.rewind(text())
	return t, nil
}

func (t *jsonTable) rewind(text io.Reader) {
	t.input, t.records, t.block = &recordLimit{Reader: text}, 0, block{}
	t.decoder = jsontext.NewDecoder(&pythonNumbers{Reader: bufio.NewReaderSize(t.input, 64<<10)}, jsontext.AllowInvalidUTF8(true))
}

func (t *jsonTable) Next() error {
	for !t.block.next(t.cells) {
		if err := t.readRecord(); err != nil {
			return err
		}
		if isBlock, err := t.startBlock(); err != nil {
			return fmt.Errorf("row %d: %w", t.records, err)
		} else if !isBlock {
			t.place = t.records << itemBits
			return nil
		}
	}
	t.place = t.records<<itemBits | int64(t.block.item)
	return nil
}

func (t *jsonTable) Where(place int64, column int) string {
	return whereInBlock(place, t.columns, column)
}

func (t *jsonTable) readRecord() error {
	d := t.decoder
	t.input.reset()
	clear(t.cells)
	for {
		kind := d.PeekKind()
		if kind == '{' {
			t.records++
			return t.explain(t.records, t.readObject(0))
		}
		if _, err := d.ReadToken(); err != nil {
			return t.explain(t.records+1, err)
		}
		if kind != ']' && (kind != '[' || d.StackDepth() > 1) {
			return fmt.Errorf(`row %d is not a JSON object. Write one for each row, such as {"episode": 1, "obs": [0.5, 2]}`, t.records+1)
		}
	}
}

func (t *jsonTable) explain(record int64, err error) error {
	var syntax *jsontext.SyntacticError
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("row %d is cut off. Remove it, or let its writer finish", record)
	case errors.As(err, &syntax):
		return fmt.Errorf("row %d is not valid JSON: %w. Write one JSON object on each line, with no comments or trailing commas", record, syntax.Err)
	}
	return fmt.Errorf("row %d: %w", record, err)
}

// readObject fills the cells from an object whose keys follow t.path[:prefix].
func (t *jsonTable) readObject(prefix int) error {
	const maxPathBytes = 1024
	d := t.decoder
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() == '"' {
		key, err := d.ReadValue()
		if err != nil {
			return err
		}
		if t.path, _ = jsontext.AppendUnquote(t.path[:prefix], key); len(t.path) > maxPathBytes {
			return fmt.Errorf("a key, with those around it, is over the limit of %d bytes", maxPathBytes)
		}
		if d.PeekKind() == '{' {
			t.path = append(t.path, '.')
			err = t.readObject(len(t.path))
		} else {
			err = t.readCell()
		}
		if err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

func (t *jsonTable) readCell() error {
	value, err := t.decoder.ReadValue()
	if err != nil {
		return err
	}
	name := t.path
	// RLlib nests a MultiAgentBatch under the name of each policy.
	name = bytes.TrimPrefix(name, []byte("policy_batches.default_policy."))
	column, known := t.index[string(name)]
	if !known {
		if column, err = t.addColumn(string(name)); err != nil {
			return err
		}
	}
	t.cells[column] = cellOf(value)
	return nil
}

func (t *jsonTable) addColumn(name string) (int, error) {
	if len(t.columns) == MaxColumns {
		return 0, errTooManyColumns
	}
	t.index[name] = len(t.columns)
	t.columns, t.cells = append(t.columns, Column{Name: name}), append(t.cells, "")
	return t.index[name], nil
}

func cellOf(value jsontext.Value) string {
	if value.Kind() != '"' {
		return string(value)
	}
	text, _ := jsontext.AppendUnquote(nil, value)
	return strings.TrimSpace(string(text))
}

// pythonNumbers rewrites the NaN and Infinity that Python's json module writes
// as null and as a number that is infinite in a float32.
type pythonNumbers struct {
	*bufio.Reader
	inString, escaped bool
	pending           string // the rest of a replacement
}

func (r *pythonNumbers) Read(p []byte) (int, error) {
	if r.pending != "" {
		n := copy(p, r.pending)
		r.pending = r.pending[n:]
		return n, nil
	}
	if _, err := r.Peek(1); err != nil {
		return 0, err
	}
	ahead, _ := r.Peek(min(len(p), r.Buffered()))
	n := r.plain(ahead)
	if n > 0 || len(p) == 0 {
		return r.Reader.Read(p[:n])
	}
	for word, replacement := range map[string]string{"NaN": "null", "Infinity": "1e99"} {
		if ahead, _ = r.Peek(len(word)); string(ahead) == word {
			_, _ = r.Discard(len(word))
			r.pending = replacement
			return r.Read(p)
		}
	}
	return r.Reader.Read(p[:1])
}

// plain passes over the bytes before the first N or I outside a string, and counts them.
func (r *pythonNumbers) plain(text []byte) int {
	for i, b := range text {
		switch {
		case r.escaped:
			r.escaped = false
		case b == '"':
			r.inString = !r.inString
		case r.inString:
			r.escaped = b == '\\'
		case b == 'N' || b == 'I':
			return i
		}
	}
	return len(text)
}

package episode

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/brink-rl/brink/internal/kernel/rowwise"
)

type batchJSON struct {
	Producer string       `json:"producer"`
	Sequence *uint64      `json:"sequence"`
	Agent    string       `json:"agent,omitzero"`
	Mode     Mode         `json:"mode,omitzero"`
	Segments segmentsJSON `json:"segments"`
}

type segmentJSON struct {
	Episode       string      `json:"episode"`
	FirstStep     int64       `json:"first_step"`
	States        Rows        `json:"states"`
	Actions       Rows        `json:"actions,omitzero"`
	Probabilities Rows        `json:"probabilities,omitzero"`
	Rewards       valuesJSON  `json:"rewards,omitzero"`
	Columns       columnsJSON `json:"columns,omitzero"`
	End           End         `json:"end,omitzero"`
	Cause         string      `json:"cause,omitempty"`
}

// These decode token by token, so that a limit is met before memory is spent
// and a null is not taken for a zero.
type (
	segmentsJSON []Segment
	columnsJSON  []Column
	valuesJSON   []float32
)

// DecodeJSON decodes data into value, refusing unknown fields. Its errors name
// the place as a path, such as segments[0].states[3][1].
func DecodeJSON(data []byte, value any) error {
	err := json.Unmarshal(data, value, json.RejectUnknownMembers(true))
	var syntax *jsontext.SyntacticError
	var meaning *json.SemanticError
	switch {
	case errors.As(err, &syntax):
		rest := strings.TrimPrefix(string(data[min(int(syntax.ByteOffset), len(data)):]), "-")
		if strings.HasPrefix(rest, "NaN") || strings.HasPrefix(rest, "Infinity") {
			return fmt.Errorf("%s is NaN or infinite; values must be finite", place(syntax.JSONPointer))
		}
		return fmt.Errorf("%s is not valid JSON at byte %d: %w", place(syntax.JSONPointer), syntax.ByteOffset, syntax.Err)
	case errors.As(err, &meaning) && meaning.Err != nil:
		return fmt.Errorf("%s: %w", place(meaning.JSONPointer), meaning.Err)
	case errors.As(err, &meaning):
		return fmt.Errorf("%s has the wrong type (%v); it must be a %v", place(meaning.JSONPointer), meaning.JSONKind, meaning.GoType.Kind())
	}
	return err
}

func place(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			fmt.Fprintf(&path, "[%s]", token)
		} else {
			fmt.Fprintf(&path, ".%.40s", token)
		}
	}
	if path.Len() == 0 {
		return "the body"
	}
	return fmt.Sprintf("%.200s", strings.TrimPrefix(path.String(), "."))
}

// UnmarshalJSON decodes a batch, which still needs Check. Call it directly:
// encoding/json would refuse a NaN first, without saying where it is.
func (b *Batch) UnmarshalJSON(data []byte) error {
	var sent batchJSON
	if err := DecodeJSON(data, &sent); err != nil {
		return err
	}
	if sent.Sequence == nil {
		return errors.New("sequence is missing: number a producer's batches 1, 2, 3 and so on")
	}
	*b = Batch{Producer: sent.Producer, Sequence: *sent.Sequence, Agent: sent.Agent, Mode: sent.Mode, Segments: sent.Segments}
	return nil
}

func (b Batch) MarshalJSON() ([]byte, error) {
	return json.Marshal(batchJSON{b.Producer, &b.Sequence, b.Agent, b.Mode, b.Segments})
}

func (s Segment) MarshalJSON() ([]byte, error) {
	return json.Marshal(segmentJSON{s.Episode, s.FirstStep, s.States, s.Actions, s.Probabilities, s.Rewards, s.Columns, s.End, s.Cause})
}

func (s *Segment) UnmarshalJSON(data []byte) error { return DecodeJSON(data, s) }

func (s *Segment) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	var sent segmentJSON
	err := json.UnmarshalDecode(d, &sent)
	*s = Segment{sent.Episode, sent.FirstStep, sent.States, sent.Actions, sent.Probabilities, sent.Rewards, sent.Columns, sent.End, sent.Cause, false}
	return err
}

func (list *segmentsJSON) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return readEach(d, '[', func() error {
		if len(*list) == MaxSegments {
			return errTooManySegments
		}
		*list = append(*list, Segment{})
		return json.UnmarshalDecode(d, &(*list)[len(*list)-1])
	})
}

func (list columnsJSON) MarshalJSON() ([]byte, error) {
	named := make(map[string][]float32, len(list))
	for _, column := range list {
		named[column.Name] = column.Values
	}
	return json.Marshal(named, json.Deterministic(true))
}

func (list *columnsJSON) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return readEach(d, '{', func() error {
		if len(*list) == MaxColumns {
			return errTooManyColumns
		}
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		*list = append(*list, Column{Name: name.String()})
		return (*valuesJSON)(&(*list)[len(*list)-1].Values).UnmarshalJSONFrom(d)
	})
}

func (list *valuesJSON) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return readEach(d, '[', func() error { return list.readNumber(d) })
}

func (list *valuesJSON) readNumber(d *jsontext.Decoder) error {
	raw, err := d.ReadValue()
	if err != nil {
		return err
	}
	if raw.Kind() != '0' {
		return errorAt(d, "%.40s is not a number", raw)
	}
	// Through float64, as a producer that sends binary would round it.
	value, _ := strconv.ParseFloat(string(raw), 64)
	*list = append(*list, float32(value))
	if rowwise.FirstNotFinite((*list)[len(*list)-1:]) == 0 {
		return errorAt(d, "%.40s is too large for a float32", raw)
	}
	return nil
}

// MarshalJSON writes an array of rows.
func (r Rows) MarshalJSON() ([]byte, error) {
	rows := make([][]float32, r.Len())
	for i := range rows {
		rows[i] = r.Row(i)
	}
	return json.Marshal(rows)
}

func (r *Rows) UnmarshalJSON(data []byte) error { return DecodeJSON(data, r) }

// UnmarshalJSONFrom reads an array of equally long rows. A bare number is a row of one.
func (r *Rows) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*r = Rows{}
	values := (*valuesJSON)(&r.Values)
	return readEach(d, '[', func() error {
		before, read := len(r.Values), values.readNumber
		if d.PeekKind() == '[' {
			read = values.UnmarshalJSONFrom
		}
		if err := read(d); err != nil {
			return err
		}
		width := len(r.Values) - before
		switch {
		case width == 0:
			return errorAt(d, "the row is empty")
		case before > 0 && width != r.Width:
			return errorAt(d, "the row has %d values, but the first has %d", width, r.Width)
		}
		r.Width = width
		return nil
	})
}

// readEach calls item for each item of an array ('[') or object ('{'). A null is empty.
func readEach(d *jsontext.Decoder, opening jsontext.Kind, item func() error) error {
	token, err := d.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != opening {
		return errorAt(d, "expected %q here", rune(opening))
	}
	for kind := d.PeekKind(); kind != ']' && kind != '}'; kind = d.PeekKind() {
		if err := item(); err != nil {
			return err
		}
	}
	_, err = d.ReadToken()
	return err
}

// errorAt returns an error about the value that was last read.
func errorAt(d *jsontext.Decoder, format string, args ...any) error {
	return &json.SemanticError{JSONPointer: d.StackPointer(), Err: fmt.Errorf(format, args...)}
}

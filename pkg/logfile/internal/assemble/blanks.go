package assemble

import "slices"

// blanks finds the supposed features that describe a step and not a state: they
// are blank in every row that has no action, as the row of a final state has none.
type blanks struct {
	rows    int   // that have no action
	blankIn []int // for each feature
	first   error // the fault, if the blanks prove to be no habit
}

// excuse counts a row without an action, and holds back the fault that its state has.
func (b *blanks) excuse(state []float32, fault error) {
	b.rows++
	if b.first == nil {
		b.first = fault
	}
	for i, v := range state {
		if v != v {
			b.blankIn[i]++
		}
	}
}

// settleBlanks returns a Retry without those columns, or the fault that was held back.
func (d *decoder) settleBlanks(options Options) error {
	b := d.blanks
	if b == nil || b.first == nil {
		return nil
	}
	if b.rows < 2 || !slices.Contains(b.blankIn, 0) || !slices.Contains(b.blankIn, b.rows) {
		return b.first
	}
	retry := &Retry{Options: options}
	for i, count := range b.blankIn {
		if count == b.rows {
			retry.StepColumns = append(retry.StepColumns, d.columns[d.layout.State[i].Column].Name)
		}
	}
	return retry
}

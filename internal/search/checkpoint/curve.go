package checkpoint

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// A Curve is a CSV file of numbers whose first column counts the run's
// progress from 1. A nil Curve discards its rows.
type Curve struct {
	file *os.File
}

// OpenCurve opens the curve at path for a run that has progressed to position,
// which is zero for a new run. It drops the rows past position, which the run
// is about to repeat, and refuses to overwrite a file with other columns. An
// empty path gives a nil Curve.
func OpenCurve(path string, columns []string, position int) (*Curve, error) {
	if path == "" {
		return nil, nil
	}
	header := strings.Join(columns, ",") + "\n"
	kept := []byte(header)
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		old, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the learning curve: %w", err)
		}
		rows, ours := bytes.CutPrefix(old, kept)
		if !ours {
			return nil, fmt.Errorf("%s exists and is not a learning curve of this command. Name another file, or remove it", path)
		}
		if err := os.Truncate(path, int64(len(header)+lengthUpTo(rows, position))); err != nil {
			return nil, fmt.Errorf("cannot write the learning curve: %w", err)
		}
		kept = nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("cannot write the learning curve: %w", err)
	}
	curve := &Curve{file}
	if err := curve.write(kept); err != nil {
		file.Close()
		return nil, err
	}
	return curve, nil
}

// lengthUpTo returns how many bytes the complete rows up to position take.
func lengthUpTo(rows []byte, position int) int {
	length := 0
	for row := range bytes.Lines(rows) {
		first, _, _ := bytes.Cut(row, []byte(","))
		at, err := strconv.Atoi(string(first))
		if err != nil || at > position || !bytes.HasSuffix(row, []byte("\n")) {
			break
		}
		length += len(row)
	}
	return length
}

// Append writes one row at once, unbuffered. Call it before saving the
// checkpoint of the same position, so that the curve is never behind.
func (c *Curve) Append(position int, values ...float64) error {
	if c == nil {
		return nil
	}
	row := strconv.AppendInt(nil, int64(position), 10)
	for _, value := range values {
		row = strconv.AppendFloat(append(row, ','), value, 'g', -1, 64)
	}
	return c.write(append(row, '\n'))
}

func (c *Curve) write(data []byte) error {
	if _, err := c.file.Write(data); err != nil {
		return fmt.Errorf("cannot write the learning curve: %w", err)
	}
	return nil
}

// Close closes the file.
func (c *Curve) Close() error {
	if c == nil {
		return nil
	}
	return c.file.Close()
}

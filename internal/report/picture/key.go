package picture

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const keyLine, keySample = 14, 16 // points

// A keyEntry names a line or, as a thick line, a colour.
type keyEntry struct {
	text  string
	style draw.LineStyle
}

func swatch(text string, c color.Color) keyEntry {
	return keyEntry{text, draw.LineStyle{Color: c, Width: 7}}
}

func keyText() draw.TextStyle {
	return draw.TextStyle{Color: color.Black, Font: font.From(typeface, 8), YAlign: draw.YCenter, Handler: plot.DefaultTextHandler}
}

func (e keyEntry) width() vg.Length { return keySample + 3*margin + keyText().Width(e.text) }

// keyLines wraps the entries to the figure's width, and returns the room that each line leaves.
func keyLines(entries []keyEntry) (lines [][]keyEntry, spare []vg.Length) {
	for _, entry := range entries {
		if len(lines) == 0 || entry.width() > spare[len(lines)-1] {
			lines, spare = append(lines, nil), append(spare, width-2*margin)
		}
		last := len(lines) - 1
		lines[last], spare[last] = append(lines[last], entry), spare[last]-entry.width()
	}
	return lines, spare
}

func keyHeight(entries []keyEntry) vg.Length {
	lines, _ := keyLines(entries)
	return vg.Length(len(lines)*keyLine + margin)
}

// drawKey draws the key below the panels, where it covers no data as a plot's own legend would.
func drawKey(c draw.Canvas, entries []keyEntry) {
	lines, spare := keyLines(entries)
	for i, line := range lines {
		at := vg.Point{X: c.Min.X + spare[i]/2 + margin, Y: c.Max.Y - margin - vg.Length(i*keyLine) - keyLine/2}
		for _, entry := range line {
			c.StrokeLine2(entry.style, at.X, at.Y, at.X+keySample, at.Y)
			c.FillText(keyText(), at.Add(vg.Point{X: keySample + margin/2, Y: 1}), entry.text)
			at.X += entry.width()
		}
	}
}

package picture

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/brink-rl/brink/internal/report/view"
)

// maxRows is how many features a picture has room for.
const maxRows = 64

var (
	raises     = color.RGBA{0x1c, 0x62, 0xb9, 0xff}
	lowers     = color.RGBA{0xc4, 0x2b, 0x36, 0xff}
	undirected = color.RGBA{0xe8, 0xea, 0xee, 0xff}
	unfamiliar = color.RGBA{0x7a, 0x3f, 0xc9, 0xff}
)

// Episode draws an episode's risk and hops to risk above its picture: a row for
// each feature and a column for each step, blue where more of the feature raises
// the objective and red where it lowers it. A last row marks the unfamiliar steps.
func Episode(t *view.Trace) Figure {
	c := curveOf(t)
	figure := curveFigure([]curve{c}, "", "Risk", "Hops to risk")
	figure.panels[0].Title.Text = c.name
	figure.panels[0].height, figure.panels[1].height = 1.25*vg.Inch, vg.Inch

	features := t.Order[:min(maxRows, len(t.Order))]
	rows := len(features) + 1
	grid, ticks := newPlot("Step", ""), plot.ConstantTicks{{Value: 0.5, Label: "(unfamiliar)"}}
	for row, f := range features {
		name := label(t.Features[f])
		if t.Actionable[f] {
			name = "• " + name
		}
		ticks = append(ticks, plot.Tick{Value: float64(rows-row) - 0.5, Label: name})
	}
	grid.Y.Tick.Marker = ticks
	from, to := c.xs[0]-0.5, c.xs[len(c.xs)-1]+0.5
	grid.Add(plotter.NewImage(paint(t, features), from, 0, to, float64(rows)))
	figure.panels = append(figure.panels, panel{grid, vg.Length(rows)*min(16, max(10, 200/vg.Length(rows))) + 0.5*vg.Inch})
	for _, p := range figure.panels {
		p.X.Min, p.X.Max = from, to
	}

	objective := label(t.Objective)
	figure.key = []keyEntry{swatch("more raises "+objective, raises), swatch("more lowers "+objective, lowers), swatch("no direction", undirected), swatch("unfamiliar", unfamiliar)}
	if slices.Contains(t.Actionable, true) {
		figure.key[len(figure.key)-1].text += "       • actionable"
	}
	return figure
}

// paint gives each cell many pixels, so that it keeps its edges in a viewer that smooths images.
func paint(t *view.Trace, features []int) image.Image {
	const across, rowPixels = 2000, 32
	steps := t.Steps[len(t.Steps)-1] - t.FirstStep + 1
	columnPixels := max(1, across/int(steps))
	pixels := image.NewRGBA(image.Rect(0, 0, int(steps)*columnPixels, (len(features)+1)*rowPixels))
	draw.Draw(pixels, pixels.Rect, image.White, image.Point{}, draw.Src)
	fill := func(row, i, inset int, c color.Color) {
		x := int(t.Steps[i]-t.FirstStep) * columnPixels
		draw.Draw(pixels, image.Rect(x, row*rowPixels+inset, x+columnPixels, (row+1)*rowPixels-inset), image.NewUniform(c), image.Point{}, draw.Src)
	}
	for i := range t.Steps {
		for row, f := range features {
			fill(row, i, 0, colourOf(float64(t.Direction[f][i])))
		}
		if !t.Familiar[i] {
			fill(len(features), i, rowPixels/4, unfamiliar)
		}
	}
	return pixels
}

func colourOf(weight float64) color.RGBA {
	full := raises
	if math.IsNaN(weight) {
		return undirected
	} else if weight < 0 {
		full = lowers
	}
	towards := func(channel uint8) uint8 { return uint8(math.Round(0xff - math.Abs(weight)*float64(0xff-channel))) }
	return color.RGBA{towards(full.R), towards(full.G), towards(full.B), 0xff}
}

// Package picture draws the figures for papers: an episode's picture, and curves of risk and hops to risk.
package picture

import (
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/view"
)

const (
	width  = 7 * vg.Inch // of a page's text
	margin = 6           // points
	dpi    = 200
)

var (
	typeface = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9}
	faint    = color.Gray{Y: 0xe4}
)

// A Figure is panels above each other, which share their x axis, over a key.
type Figure struct {
	panels []panel
	key    []keyEntry
}

type panel struct {
	*plot.Plot
	height vg.Length
}

// WritePNG writes the figure at 200 dots an inch.
func (f Figure) WritePNG(w io.Writer) error {
	return f.write(w, vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, f.height()), vgimg.UseDPI(dpi))})
}

// WriteSVG writes the figure with its text as text.
func (f Figure) WriteSVG(w io.Writer) error { return f.write(w, vgsvg.New(width, f.height())) }

func (f Figure) height() vg.Length {
	height := 2*margin + keyHeight(f.key)
	for _, p := range f.panels {
		height += p.height
	}
	return height
}

func (f Figure) write(w io.Writer, canvas vg.CanvasWriterTo) error {
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	page = draw.Crop(page, margin, -margin, margin, -margin)

	// Each panel is moved in until its data starts and ends where that of the narrowest does.
	places, left, right := make([]draw.Canvas, len(f.panels)), page.Min.X, page.Max.X
	for i, p := range f.panels {
		places[i] = draw.Crop(page, 0, 0, page.Size().Y-p.height, 0)
		page.Max.Y -= p.height
		data := p.DataCanvas(places[i])
		left, right = max(left, data.Min.X), min(right, data.Max.X)
	}
	for i, p := range f.panels {
		data := p.DataCanvas(places[i])
		p.Draw(draw.Crop(places[i], left-data.Min.X, right-data.Max.X, 0, -margin))
	}
	drawKey(page, f.key)
	_, err := canvas.WriteTo(w)
	return err
}

func newPlot(xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.BackgroundColor, p.Title.TextStyle.Font, p.Title.Padding = nil, typeface, margin
	p.X.Label.Text, p.Y.Label.Text = xLabel, yLabel
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = typeface, font.From(typeface, 8)
		axis.Padding, axis.Tick.Length, axis.Label.Padding, axis.Tick.Marker = 0, 3, 3, wholeTicks
	}
	return p
}

// wholeTicks marks a few round whole numbers.
var wholeTicks = plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
	step := 1.0
	for i := 0; (high-low)/step > 6; i++ {
		step *= []float64{2, 2.5, 2}[i%3]
	}
	for at := math.Ceil(low/step) * step; at <= high && len(ticks) < 8; at += step {
		ticks = append(ticks, plot.Tick{Value: at, Label: strconv.FormatInt(int64(at), 10)})
	}
	return ticks
})

// addLine draws a curve, with a gap wherever it has no value.
func addLine(p *plot.Plot, xs []float64, ys view.Series, style draw.LineStyle) {
	var stretch plotter.XYs
	for i, y := range ys {
		known := !math.IsNaN(float64(y))
		if known {
			stretch = append(stretch, plotter.XY{X: xs[i], Y: float64(y)})
		}
		if len(stretch) > 0 && (!known || i == len(ys)-1) {
			p.Add(&plotter.Line{XYs: stretch, LineStyle: style})
			stretch = nil
		}
	}
}

// label returns a user's text, made printable and short.
func label(text string) string {
	const longest = 36
	runes := []rune(console.Text(text))
	if len(runes) > longest {
		runes = append(runes[:longest-1], '…')
	}
	return string(runes)
}

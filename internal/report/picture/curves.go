package picture

import (
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/brink-rl/brink/internal/report/view"
)

// lineColours are Okabe and Ito's, which readers who are colour-blind can tell apart.
var lineColours = []color.RGBA{
	{0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x72, 0xb2, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xcc, 0x79, 0xa7, 0xff},
	{0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x00, 0x00, 0x00, 0xff},
}

// A curve is a line in the panel of risk and one in that of hops to risk.
type curve struct {
	name string
	xs   []float64
	view.Curves
}

// Curves draws the risk and the hops to risk along episodes, such as one of each agent.
func Curves(traces []*view.Trace) Figure {
	curves := make([]curve, len(traces))
	for i, t := range traces {
		curves[i] = curveOf(t)
	}
	return curveFigure(curves, "Step", "Risk", "Hops to risk")
}

// Agents draws each agent's mean risk and mean hops to risk over the last steps of its episodes.
func Agents(agents view.Agents) Figure {
	xs := make([]float64, len(agents.StepsLeft))
	for i, left := range agents.StepsLeft {
		xs[i] = -float64(left)
	}
	var curves []curve
	for _, a := range agents.Agents {
		curves = append(curves, curve{fmt.Sprintf("%s (%d of %d fatal)", label(a.Agent), a.Fatal, a.Episodes), xs, a.Ending})
	}
	return curveFigure(curves, "Steps from the end of the episode", "Mean risk", "Mean hops to risk")
}

func curveOf(t *view.Trace) curve {
	xs := make([]float64, len(t.Steps))
	for i, step := range t.Steps {
		xs[i] = float64(step)
	}
	name := fmt.Sprintf("%s, episode %s (%v)", label(t.Episode.Agent), label(t.Episode.Name), t.Episode.End)
	return curve{name, xs, view.Curves{Risk: t.Risk, Hops: t.Hops}}
}

func curveFigure(curves []curve, xLabel, riskLabel, hopsLabel string) Figure {
	risk, hops := newPlot("", riskLabel), newPlot(xLabel, hopsLabel)
	figure := Figure{panels: []panel{{risk, 1.7 * vg.Inch}, {hops, 1.9 * vg.Inch}}}
	for _, p := range figure.panels {
		p.Add(&plotter.Grid{Horizontal: draw.LineStyle{Color: faint, Width: 0.5}})
	}
	for i, c := range curves {
		style := draw.LineStyle{Color: lineColours[i%len(lineColours)], Width: 0.9, Dashes: plotutil.Dashes(i / len(lineColours))}
		addLine(risk, c.xs, c.Risk, style)
		addLine(hops, c.xs, c.Hops, style)
		figure.key = append(figure.key, keyEntry{c.name, style})
		for _, p := range figure.panels {
			p.X.Min, p.X.Max = min(p.X.Min, c.xs[0]), max(p.X.Max, c.xs[len(c.xs)-1])
		}
	}
	risk.Y.Min, risk.Y.Max, hops.Y.Min, hops.Y.Max = -0.03, 1.03, -0.03*max(hops.Y.Max, 1), 1.03*max(hops.Y.Max, 1)
	risk.Y.Tick.Marker = plot.ConstantTicks{{Value: 0, Label: "0"}, {Value: 0.5, Label: "0.5"}, {Value: 1, Label: "1"}}
	return figure
}

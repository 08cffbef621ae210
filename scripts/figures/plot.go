package main

import (
	"bytes"
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/feedtune/feedtune/internal/base/textfile"
)

var plotted = [][]string{{"photos", "remote-shards", "volumes"}, {"interior-2", "cliff-4", "large-2"}}

var styles = map[string]struct {
	label string
	color color.RGBA
}{
	ours:     {"feedtune", color.RGBA{0, 114, 178, 255}},
	freshTPE: {"TPE, fresh", color.RGBA{213, 94, 0, 255}},
	warmTPE:  {"TPE, warm", color.RGBA{230, 159, 0, 255}},
	warmGP:   {"GP, warm", color.RGBA{0, 158, 115, 255}},
}

const earliest, latest = 8, 1500

func drawCurves(all results, path string) error {
	panels := make([][]*plot.Plot, len(plotted))
	for row, names := range plotted {
		for _, name := range names {
			panel, err := drawPanel(name, all, name == plotted[0][len(names)-1])
			if err != nil {
				return err
			}
			panels[row] = append(panels[row], panel)
		}
	}
	image := vgsvg.New(11*vg.Inch, 6*vg.Inch)
	whole := draw.New(image)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	pad := vg.Points(10)
	tiles := draw.Tiles{
		Rows: len(panels), Cols: len(panels[0]), PadX: pad, PadY: pad, PadTop: pad, PadBottom: pad, PadLeft: pad,
		PadRight: pad,
	}
	for row, canvases := range plot.Align(panels, tiles, whole) {
		for column, canvas := range canvases {
			panels[row][column].Draw(canvas)
		}
	}
	var svg bytes.Buffer
	if _, err := image.WriteTo(&svg); err != nil {
		return err
	}
	return textfile.Write(path, svg.Bytes())
}

func drawPanel(name string, all results, withLegend bool) (*plot.Plot, error) {
	panel := plot.New()
	panel.Title.Text, panel.X.Label.Text, panel.Y.Label.Text = name, "seconds", "mean answer, % of the best"
	goal := plotter.NewFunction(func(float64) float64 { return 90 })
	goal.Color, goal.Dashes = color.Gray{140}, []vg.Length{3, 3}
	panel.Add(goal)
	for _, sampler := range samplers {
		points := plotter.XYs{{X: earliest}}
		for _, step := range all[name][sampler].Curve {
			// Steps that are closer than the eye can tell only make the file large.
			if last := &points[len(points)-1]; step[0] < last.X*1.03 {
				last.Y = 100 * step[1]
			} else if step[0] < latest {
				points = append(points, plotter.XY{X: step[0], Y: 100 * step[1]})
			}
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return nil, err
		}
		line.StepStyle, line.Color, line.Width = plotter.PostStep, styles[sampler].color, 1.6
		if panel.Add(line); withLegend {
			panel.Legend.Add(styles[sampler].label, line)
		}
	}
	var ticks plot.ConstantTicks
	for _, seconds := range []float64{10, 30, 100, 300, 1000} {
		ticks = append(ticks, plot.Tick{Value: seconds, Label: fmt.Sprint(seconds)})
	}
	panel.X.Scale, panel.X.Tick.Marker, panel.X.Min, panel.X.Max = plot.LogScale{}, ticks, earliest, latest
	panel.Y.Min, panel.Y.Max = 0, 100
	return panel, nil
}

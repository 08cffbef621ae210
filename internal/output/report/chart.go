package report

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

// The plotting area, in the units of an SVG of 400 x 250.
const left, right, top, bottom = 58.0, 390.0, 12.0, 208.0

// A chart is shapes at their places, which the template draws. Their classes give them their colours.
type chart struct {
	Title, Caption string
	X, Y           axis
	Boxes          []box
	Lines          []line
	Dots           []dot
	Crosses        []dot
	// Indent makes room for long labels on the left.
	Indent float64
}

type box struct {
	X, Y, Width, Height, Opacity float64
	Class, Tip                   string
}

type line struct{ Points, Class string }

type dot struct {
	X, Y       float64
	Class, Tip string
}

type tick struct {
	At    float64
	Label string
}

// An axis places values between two coordinates.
type axis struct {
	Label           string
	Ticks           []tick
	least, most     float64
	leastAt, mostAt float64
}

func (a axis) at(value float64) float64 {
	share := min(1, max(0, (value-a.least)/(a.most-a.least)))
	return math.Round(10*(a.leastAt+share*(a.mostAt-a.leastAt))) / 10
}

// step is the room of one of a named axis's values.
func (a axis) step() float64 { return math.Abs(a.mostAt-a.leastAt) / (a.most - a.least) }

type direction [2]float64

var across, up = direction{left, right}, direction{bottom, top}

// linear starts at 0, so that lengths can be compared.
func linear(label string, most float64, along direction) axis {
	a := axis{Label: label, most: cmp.Or(1.05*most, 1), leastAt: along[0], mostAt: along[1]}
	step := tickStep(a.most)
	for n := range int(a.most/step) + 1 {
		value := float64(n) * step
		a.Ticks = append(a.Ticks, tick{a.at(value), short(value)})
	}
	return a
}

// tickStep returns 1, 2 or 5 times a power of ten, so that three to six ticks lie between 0 and most.
func tickStep(most float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, factor := range []float64{1, 2, 5} {
		if most < 6*factor*power {
			return factor * power
		}
	}
	return 10 * power
}

// named has the values 0, 1, … and labels as many as there is room for.
func named(label string, names []string, along direction) axis {
	a := axis{Label: label, least: -0.5, most: float64(len(names)) - 0.5, leastAt: along[0], mostAt: along[1]}
	longest := 2
	for _, name := range names {
		longest = max(longest, min(14, len([]rune(name))))
	}
	room := 16.0
	if along == across {
		room = 7.5 * float64(longest+1)
	}
	for i := 0; i < len(names); i += int(math.Ceil(room / a.step())) {
		a.Ticks = append(a.Ticks, tick{a.at(float64(i)), clipped(names[i], 14)})
	}
	return a
}

func clipped(text string, length int) string {
	if runes := []rune(text); len(runes) > length {
		return "…" + string(runes[len(runes)-length+1:])
	}
	return text
}

func short(value float64) string {
	switch {
	case value >= 1e6:
		return fmt.Sprintf("%.4gM", value/1e6)
	case value >= 1e4:
		return fmt.Sprintf("%.4gk", value/1e3)
	}
	return fmt.Sprintf("%.4g", value)
}

func (c *chart) addLine(class string, points ...[2]float64) {
	var text strings.Builder
	for _, p := range points {
		fmt.Fprintf(&text, "%g,%g ", c.X.at(p[0]), c.Y.at(p[1]))
	}
	c.Lines = append(c.Lines, line{text.String(), class})
}

package view

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const barWidth = 40

// Tried returns the values of a knob that any trial had, numbers in ascending order.
func Tried(study *studies.Study, knob string) (values probe.Values) {
	for _, trial := range study.Trials {
		_, has := study.Defaults[knob]
		if value := trial.Config.Value(knob); (has || value != nil) && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	number := func(value any) float64 {
		whole, _ := value.(int)
		fraction, _ := value.(float64)
		return float64(whole) + fraction
	}
	slices.SortStableFunc(values, func(a, b any) int { return cmp.Compare(number(a), number(b)) })
	return values
}

// Curve draws the best rate at each value of the first knob that varied, or nothing.
func Curve(study *studies.Study) string {
	knobs := study.Defaults.Names()
	first := slices.IndexFunc(knobs, func(knob string) bool { return len(Tried(study, knob)) > 1 })
	if first < 0 {
		return ""
	}
	knob, best, notes, most := knobs[first], map[any]float64{}, map[any]string{}, 0.0
	for _, trial := range study.Trials {
		if value := trial.Config[knob]; trial.Troubled() {
			notes[value] = stateOf(trial)
		} else {
			best[value], most = max(best[value], trial.Rate), max(most, trial.Rate)
		}
	}
	rows := [][]string{{"by " + knob, "the best probe, in samples/s"}}
	for _, value := range Tried(study, knob) {
		bar := cmp.Or(notes[value], "out of time")
		if rate := best[value]; rate > 0 {
			bar = strings.Repeat("█", int(math.Ceil(barWidth*rate/most))) + " " + Rate(rate)
		}
		rows = append(rows, []string{probe.FormatValue(knob, value), bar})
	}
	return Table(rows)
}

package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	rateLabel       = "samples/s"
	intervalCaption = "The lines are 95% intervals, and a bar without one is a rough figure."
)

type bar struct {
	name, class string
	*probe.Summary
}

func intervals(title string, bars []bar) chart {
	var names []string
	most := 0.0
	for _, b := range bars {
		names, most = append(names, b.name), max(most, min(b.High, 2*b.Rate))
	}
	c := chart{Title: title, Caption: intervalCaption, X: named("", names, across), Y: linear(rateLabel, most, up)}
	for i, b := range bars {
		x, width := float64(i), 0.6*c.X.step()
		c.Boxes = append(c.Boxes,
			box{c.X.at(x) - width/2, c.Y.at(b.Rate), width, bottom - c.Y.at(b.Rate), 1, b.class, b.name + ": " +
				view.Rate(b.Rate)})
		if !studies.IsTooWide(b.Low, b.High) {
			c.addLine("ink", [2]float64{x - 0.1, b.Low}, [2]float64{x + 0.1, b.Low}, [2]float64{x, b.Low},
				[2]float64{x, b.High}, [2]float64{x - 0.1, b.High}, [2]float64{x + 0.1, b.High})
		}
	}
	return c
}

func timeSplit(d *studies.Diagnosis) chart {
	shares := d.TimeSplit()
	if shares == nil {
		shares = []studies.Share{{Name: "step", Share: d.Split["step"]}, {Name: "waiting", Share: d.Split["waiting"]}}
	}
	const indent = 50
	slices.Reverse(shares)
	names := make([]string, len(shares))
	for i, share := range shares {
		names[i] = share.Name
	}
	c := chart{
		Title: "Where the time goes", Caption: "Grey is the training step, and blue the wait for data.", Indent: indent,
		X: linear("% of the job's time", 100, direction{left + indent, right}), Y: named("", names, up),
	}
	for i, share := range shares {
		class, height := "answer", 0.7*c.Y.step()
		if share.Name == "step" {
			class = "trial"
		}
		c.Boxes = append(c.Boxes, box{
			c.X.at(0), c.Y.at(float64(i)) - height/2, c.X.at(100*share.Share) - c.X.at(0), height, 1, class,
			fmt.Sprintf("%s: %.0f%%", share.Name, 100*share.Share),
		})
	}
	return c
}

// scatter puts each trial at its rate, and one without a rate on the axis. x is false for a trial to leave out.
func scatter(c chart, study *studies.Study, x func(studies.Trial) (float64, bool)) chart {
	most := 0.0
	for _, trial := range study.Trials {
		most = max(most, trial.Rate)
	}
	c.Y = linear(rateLabel, most, up)
	for i, trial := range study.Trials {
		at, shown := x(trial)
		d := dot{
			c.X.at(at), c.Y.at(trial.Rate), classOf(study, trial),
			fmt.Sprintf("trial %d: %s", i+1, view.Rate(trial.Rate)),
		}
		if shown && trial.Troubled() {
			c.Crosses = append(c.Crosses, d)
		} else if shown && trial.Rate > 0 {
			c.Dots = append(c.Dots, d)
		}
	}
	// The trials go underneath.
	slices.SortStableFunc(c.Dots, func(a, b dot) int { return strings.Compare(b.Class, a.Class) })
	return c
}

func classOf(study *studies.Study, trial studies.Trial) string {
	switch {
	case study.Best != nil && trial.Config.Same(study.Best.Config):
		return "answer"
	case trial.Config.Same(study.Defaults):
		return "baseline"
	}
	return "trial"
}

func knobAxis(study *studies.Study, knob string, along direction) (axis, probe.Values) {
	values := view.Tried(study, knob)
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = probe.FormatValue(knob, value)
	}
	return named(knob, names, along), values
}

func byKnob(study *studies.Study) (charts []chart) {
	for _, knob := range study.KnobNames() {
		if x, values := knobAxis(study, knob, across); len(values) > 1 {
			charts = append(charts,
				scatter(chart{Title: "Rate against " + knob, X: x}, study, func(t studies.Trial) (float64, bool) {
					return float64(slices.Index(values, t.Config.Value(knob))), true
				}))
		}
	}
	return charts
}

func workersByPrefetch(study *studies.Study) []chart {
	x, workers := knobAxis(study, probe.Workers, across)
	y, depths := knobAxis(study, probe.Prefetch, up)
	if len(workers) < 2 || len(depths) < 2 {
		return nil
	}
	best, barred, most := map[[2]int]float64{}, map[[2]int]bool{}, 0.0
	for _, trial := range study.Trials {
		cell := [2]int{
			slices.Index(workers, trial.Config[probe.Workers]), slices.Index(depths, trial.Config[probe.Prefetch]),
		}
		best[cell], barred[cell], most = max(best[cell], trial.Rate), barred[cell] ||
			trial.Troubled(), max(most, trial.Rate)
	}
	c := chart{
		Title:   "Workers by prefetch",
		Caption: "The stronger the colour, the higher the best rate there. Blank was not tried.", X: x, Y: y,
	}
	for i := range workers {
		for j := range depths {
			cell, atX, atY := [2]int{i, j}, x.at(float64(i)), y.at(float64(j))
			if rate := best[cell]; rate > 0 {
				c.Boxes = append(c.Boxes,
					box{atX - 0.48*x.step(), atY - 0.48*y.step(), 0.96 * x.step(), 0.96 * y.step(), 0.1 +
						0.9*rate*rate/(most*most), "answer", view.Rate(rate)})
			}
			if barred[cell] {
				c.Crosses = append(c.Crosses, dot{atX, atY, "", "a trial here failed or was ruled out"})
			}
		}
	}
	return []chart{c}
}

func byMemory(study *studies.Study) []chart {
	mebibytes := func(t studies.Trial) (float64, bool) {
		return float64(t.Resources.Memory.Used) / (1 << 20), t.Resources.Memory.Used > 0
	}
	most := 0.0
	for _, trial := range study.Trials {
		used, _ := mebibytes(trial)
		most = max(most, used)
	}
	if most == 0 {
		return nil
	}
	return []chart{
		scatter(chart{Title: "Rate against memory", X: linear("MiB, with full queues", most, across)}, study,
			mebibytes),
	}
}

func overTime(study *studies.Study) chart {
	c := scatter(chart{
		Title: "The search over time", Caption: "The line is the mean rate of the answer at that moment.",
		X: linear("seconds", study.Seconds, across),
	},
		study, func(t studies.Trial) (float64, bool) { return t.EndSeconds, true })
	sums, counts := map[string]float64{}, map[string]float64{}
	var steps [][2]float64
	for _, trial := range study.Trials {
		if key := trial.Config.String(); trial.Rate > 0 {
			sums[key], counts[key] = sums[key]+trial.Rate, counts[key]+1
		}
		if leader := trial.Leader.String(); counts[leader] > 0 {
			if n := len(steps); n > 0 {
				steps = append(steps, [2]float64{trial.EndSeconds, steps[n-1][1]})
			}
			steps = append(steps, [2]float64{trial.EndSeconds, sums[leader] / counts[leader]})
		}
	}
	c.addLine("answer", steps...)
	return c
}

// shownBatches is how many of a probe's first batches are drawn.
const shownBatches = 300

func waits(ofBest, ofBaseline []probe.Batch) []chart {
	series, count, most := map[string][][2]float64{}, 0, 0.0
	for class, batches := range map[string][]probe.Batch{"answer": ofBest, "baseline": ofBaseline} {
		for i := 1; i < min(len(batches), shownBatches); i++ {
			wait := 1000 * batches[i].Wait.Seconds()
			series[class], count, most =
				append(series[class], [2]float64{float64(i + 1), wait}), max(count, i+1), max(most, wait)
		}
	}
	if count == 0 {
		return nil
	}
	c := chart{
		Title:   "The wait for each batch",
		Caption: "From the second batch of the latest probe. Workers deliver in bursts.",
		X:       linear("batch", float64(count), across), Y: linear("ms", most, up),
	}
	c.addLine("baseline", series["baseline"]...)
	c.addLine("answer", series["answer"]...)
	return []chart{c}
}

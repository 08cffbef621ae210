package report

import (
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// liveCharts draws a job against its time, from its first batch on.
func liveCharts(study *studies.Study) []chart {
	against := func(title, label string, value func(studies.Moment) float64) chart {
		var steps [][2]float64
		most, from := 0.0, 0.0
		for _, moment := range study.Live.Timeline {
			steps = append(steps, [2]float64{from, value(moment)}, [2]float64{moment.Seconds, value(moment)})
			most, from = max(most, value(moment)), moment.Seconds
		}
		unit, length := "seconds", 1.0
		if from > 2*3600 {
			unit, length = "hours", 3600
		} else if from > 600 {
			unit, length = "minutes", 60
		}
		for i := range steps {
			steps[i][0] /= length
		}
		c := chart{Title: title, X: linear(unit, from/length, across), Y: linear(label, most, up)}
		c.addLine("answer", steps...)
		return c
	}
	knob := func(name string) func(studies.Moment) float64 {
		return func(m studies.Moment) float64 {
			if m.Config.IsIdle(name) {
				return 0
			}
			return float64(m.Config.Int(name))
		}
	}
	return []chart{
		against("The rate over time", rateLabel, func(m studies.Moment) float64 { return m.Rate }),
		against("The wait for data over time", "% of the time", func(m studies.Moment) float64 {
			return 100 * m.WaitShare
		}),
		against("The workers over time", probe.Workers, knob(probe.Workers)),
		against("The prefetch over time", probe.Prefetch, knob(probe.Prefetch)),
	}
}

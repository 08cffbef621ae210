package report

import (
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// The timeline's places, in the units of an SVG that is 900 wide.
const timelineRight, panelHeight, panelGap, timelineTop = 888.0, 96.0, 22.0, 24.0

// A timeline is panels above each other, with one time axis and marks that run through all of them.
type timeline struct {
	X              axis
	Panels         []chart
	Spans          []box
	Epochs         []tick
	Changes        []dot
	Height, Bottom float64
	Top            float64
}

// timelineOf draws a job against its time, from its first batch on. It returns nil before that.
func timelineOf(study *studies.Study) *timeline {
	live := study.Live
	if len(live.Timeline) == 0 {
		return nil
	}
	end, unit, length := live.Timeline[len(live.Timeline)-1].Seconds, "seconds", 1.0
	for _, pass := range live.OtherPasses {
		end = max(end, pass.To)
	}
	if end > 2*3600 {
		unit, length = "hours", 3600
	} else if end > 600 {
		unit, length = "minutes", 60
	}
	t := &timeline{X: linear(unit, end/length, direction{left, timelineRight}), Top: timelineTop}
	t.X.most *= length // its ticks are placed, and the rest is in seconds
	rate := t.addPanel(rateLabel, live.Timeline, func(m studies.Moment) float64 { return m.Rate }, study.Best.Rate,
		live.OwnRate)
	rate.addLine("trial", [2]float64{0, study.Best.Rate}, [2]float64{end, study.Best.Rate})
	if study.Baseline != nil && study.Baseline.Rate != study.Best.Rate {
		rate.addLine("baseline", [2]float64{0, study.Baseline.Rate}, [2]float64{end, study.Baseline.Rate})
	}
	t.addPanel("% waiting", live.Timeline, func(m studies.Moment) float64 { return 100 * m.WaitShare }, 100)
	for _, knob := range []string{probe.Workers, probe.Prefetch} {
		value := func(m studies.Moment) float64 { return float64(m.Config.Int(knob)) }
		if slices.ContainsFunc(live.Timeline, func(m studies.Moment) bool {
			return value(m) != value(live.Timeline[0])
		}) {
			t.addPanel(knob, live.Timeline, value)
		}
	}
	t.Height = t.Bottom + 40
	t.addMarks(live)
	return t
}

func (t *timeline) addPanel(
	label string, moments []studies.Moment, value func(studies.Moment) float64, reach ...float64,
) *chart {
	var steps [][2]float64
	from := 0.0
	for _, moment := range moments {
		steps = append(steps, [2]float64{from, value(moment)}, [2]float64{moment.Seconds, value(moment)})
		from, reach = moment.Seconds, append(reach, value(moment))
	}
	t.Bottom = timelineTop + float64(len(t.Panels))*(panelHeight+panelGap) + panelHeight
	c := chart{X: t.X, Y: linear(label, slices.Max(reach), direction{t.Bottom, t.Bottom - panelHeight})}
	c.Indent = t.Bottom - panelHeight/2 // where its label stands
	c.addLine("answer", steps...)
	t.Panels = append(t.Panels, c)
	return &t.Panels[len(t.Panels)-1]
}

func (t *timeline) addMarks(live *studies.Live) {
	span := func(from, to float64, class, tip string) {
		x := t.X.at(from)
		t.Spans = append(t.Spans, box{x, t.Top, max(1, t.X.at(to)-x), t.Bottom - t.Top, 0.18, class, tip})
	}
	from := 0.0
	for _, moment := range live.Timeline {
		if moment.IsTry {
			span(from, moment.Seconds, "baseline", "trying "+moment.Config.String())
		}
		from = moment.Seconds
	}
	for _, pass := range live.OtherPasses {
		span(pass.From, pass.To, "trial", "validation, or another loader")
	}
	const labelRoom = 28
	for _, pass := range live.Passes {
		if x, n := t.X.at(pass.From), len(t.Epochs); n == 0 || x > t.Epochs[n-1].At+labelRoom {
			t.Epochs = append(t.Epochs, tick{x, fmt.Sprint(pass.Number)})
		}
	}
	for _, change := range live.Changes {
		t.Changes = append(t.Changes, dot{t.X.at(change.Seconds), t.Top, "answer", change.String()})
	}
}

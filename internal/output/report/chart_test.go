package report

import (
	"strings"
	"testing"

	"github.com/feedtune/feedtune/probe"
)

func TestAnAxisHasAFewRoundTicks(t *testing.T) {
	for most, want := range map[float64]string{
		0: "0 0.2 0.4 0.6 0.8 1", 0.07: "0 0.02 0.04 0.06", 12: "0 5 10", 100: "0 20 40 60 80 100",
		3400: "0 1000 2000 3000", 2.6e6: "0 500k 1M 1.5M 2M 2.5M",
	} {
		var labels []string
		for _, tick := range linear("", most, up).Ticks {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("up to %g: %s, want %s", most, got, want)
		}
	}
}

func TestAnIntervalThatSaysNothingIsNotDrawn(t *testing.T) {
	c := intervals("",
		[]bar{
			{Summary: &probe.Summary{Rate: 100, Low: 90, High: 110}},
			{Summary: &probe.Summary{Rate: 100, Low: 20, High: 500}},
		})
	if len(c.Boxes) != 2 || len(c.Lines) != 1 {
		t.Errorf("%d bars with %d intervals, want 2 with 1", len(c.Boxes), len(c.Lines))
	}
}

package compare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func TestLibrariesThatCannotBeToldApartShareARank(t *testing.T) {
	row := func(name string, rate, margin float64) Row {
		return Row{
			Record: Record{Library: name},
			Study:  &studies.Study{Best: &probe.Summary{Rate: rate, Low: rate / margin, High: rate * margin}},
		}
	}
	// The noisy one does not join those above and below it into one rank.
	rows := []Row{
		{Record: Record{Library: "missing"}, Study: &studies.Study{}}, row("slow", 500, 1.05), row("noisy", 1100, 3),
		row("a", 1000, 1.05), row("b", 960, 1.05),
	}
	rank(rows)
	got := ""
	for _, r := range rows {
		got += fmt.Sprint(r.Library, r.Rank, " ")
	}
	if want := "noisy1 a1 b1 slow4 missing0 "; got != want {
		t.Errorf("%q, and not %q", got, want)
	}
}

func TestAPredictionInDoubtSaysWhy(t *testing.T) {
	earlier := studies.Trial{
		Phase: studies.PhaseSearch, State: studies.Complete, Measurement: probe.Measurement{Rate: 1400},
	}
	for _, c := range []struct {
		best    probe.Summary
		trials  []studies.Trial
		seconds float64
		reason  string
	}{
		{probe.Summary{High: 1050, FirstBatchSeconds: 0.25, FactorySeconds: 0.25}, nil, 20.5, ""},
		{probe.Summary{High: 1150}, nil, 20, "probes differed"},
		{probe.Summary{High: 1010, FirstBatchSeconds: 4}, nil, 24, "its start takes 4.0 s"},
		{probe.Summary{High: 1010, Cache: "mixed"}, nil, 20, "page cache"},
		{probe.Summary{High: 1010}, []studies.Trial{earlier, earlier}, 20, "gave 1400 samples/s earlier"},
	} {
		c.best.Rate = 1000
		r := Row{Record: Record{EpochSamples: 10_000}, Study: &studies.Study{Best: &c.best, Trials: c.trials}}
		r.predict()
		if r.TwoEpochsSeconds != c.seconds || (r.Warnings == nil) != (c.reason == "") ||
			!strings.Contains(fmt.Sprint(r.Warnings), c.reason) {
			t.Errorf("%g s with %v, want %g s with %q", r.TwoEpochsSeconds, r.Warnings, c.seconds, c.reason)
		}
	}
}

package compare

import (
	"fmt"
	"testing"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func TestLibrariesThatCannotBeToldApartShareARank(t *testing.T) {
	row := func(name string, rate, margin float64) Row {
		return Row{Record: Record{Library: name}, Study: &tuner.Study{Best: &probe.Summary{Rate: rate, Low: rate / margin, High: rate * margin}}}
	}
	// The noisy one does not join those above and below it into one rank.
	rows := []Row{{Record: Record{Library: "missing"}, Study: &tuner.Study{}}, row("slow", 500, 1.05), row("noisy", 1100, 3), row("a", 1000, 1.05), row("b", 960, 1.05)}
	rank(rows)
	got := ""
	for _, r := range rows {
		got += fmt.Sprint(r.Library, r.Rank, " ")
	}
	if want := "noisy1 a1 b1 slow4 missing0 "; got != want {
		t.Errorf("%q, and not %q", got, want)
	}
}

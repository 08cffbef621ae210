package check

import (
	"strings"
	"testing"

	"github.com/feedtune/feedtune/probe"
)

func TestAComparisonIsJudgedForTheSettingsAtHand(t *testing.T) {
	for name, c := range map[string]struct {
		own          int
		assumed      bool
		found        probe.Comparison
		status, says string
	}{
		"sound":    {2, false, probe.Comparison{Samples: 64, IsShown: true}, Passed, "64 samples"},
		"too slow": {2, false, probe.Comparison{Unchecked: "too slow"}, Unchecked, "too slow"},
		"the user's workers share": {
			2, false, probe.Comparison{Faults: []string{"shared_state"}}, Fault, "your own settings",
		},
		"workers would share": {0, true, probe.Comparison{Faults: []string{"shared_state"}}, Fault, "os.getpid"},
		"workers would hide a fault": {
			0, true, probe.Comparison{Faults: []string{"in_place"}}, Fault, "your own settings",
		},
		"workers hide a fault": {
			2, false, probe.Comparison{Faults: []string{"in_place"}}, Warning, "changed_in_place",
		},
		"another count is assumed": {
			0, true, probe.Comparison{Faults: []string{"worker_count"}}, Warning, "number of workers",
		},
		"another count is given": {
			4, false, probe.Comparison{Faults: []string{"worker_count"}}, Fault, "number of workers",
		},
	} {
		got := judgeComparison(c.found,
			Options{
				Config: probe.Config{probe.Workers: 2}, Defaults: probe.Config{probe.Workers: c.own},
				WorkersAssumed: c.assumed,
			})
		if got.status != c.status || !strings.Contains(got.message, c.says) {
			t.Errorf("%s: got %+v, want %s with %q", name, got, c.status, c.says)
		}
	}
}

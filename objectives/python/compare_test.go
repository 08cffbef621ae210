package python

import (
	"slices"
	"testing"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// The cases are those of python/tests/test_equivalence.py. This is about their way through the agent.
func TestAProbeAndACheckReportTheSameTraining(t *testing.T) {
	for name, want := range map[string][]string{"lazily_opened_file": nil, "vocabulary": {"history"}} {
		objective := open(t, Options{Target: "../../python/tests/worker_cases.py:make"})
		own := probe.Config{"case": name, probe.Workers: 0}
		// It opens the file and fills the vocabulary in the main process, which the job's workers would not meet.
		m, err := probe.Measure(t.Context(), objective, probe.Request{Config: own, Against: own}, brief)
		if err != nil || m.Comparison == nil {
			t.Fatalf("%s: the probe gave %v and %+v", name, err, m)
		}
		request := probe.Request{Config: probe.Config{"case": name, probe.Workers: 2}, Against: own}
		checked, err := probe.Compare(t.Context(), objective, request, probe.Plan{Limit: time.Minute})
		if c := checked.Comparison; err != nil || !c.IsShown || !c.AnyWorkers || !slices.Equal(c.Faults, want) {
			t.Errorf("%s: got %v and %+v", name, err, c)
		}
	}
}

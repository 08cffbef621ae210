package tuner

import (
	"fmt"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

// soak runs the answer for longer, outside the budget. An answer that does not last is given up.
func (t *Tuner) soak(last *step) (*step, error) {
	if last != nil {
		if last.trial.Leader.Same(last.trial.Config) {
			return nil, nil
		}
		t.study.Finished = false
		return nil, t.store.SetSystemAttr(finishedKey, "")
	}
	answer := t.leader()
	if answer == nil || t.requestsLeft() <= 0 || !t.study.NeedsSoak(t.options.Soak) {
		return nil, nil
	}
	if err := t.store.SetSystemAttr(overviewKey, ""); err != nil {
		return nil, err
	}
	plan := probe.SoakPlan(t.options.Soak)
	plan.Limit, plan.LimitFromFirstBatch = t.options.Soak+max(soakPatience, t.options.Soak/2), true
	return t.propose(Trial{Config: answer, Phase: PhaseSoak}, plan)
}

// NeedsSoak reports whether the study lacks a soak of that length for its present answer.
func (s *Study) NeedsSoak(length time.Duration) bool {
	n := len(s.Trials)
	return length > 0 && !slices.ContainsFunc(s.Trials, func(t Trial) bool {
		return t.Soak != nil && t.Soak.Seconds >= length.Seconds() && t.Config.Same(s.Trials[n-1].Leader)
	})
}

// lastSoak returns the latest soak, even one whose configuration was then given up.
func (s *Study) lastSoak() *Trial {
	for _, trial := range slices.Backward(s.Trials) {
		if trial.Phase == PhaseSoak {
			return &trial
		}
	}
	return nil
}

func (s *Study) warnOfSoak(list *warningList) {
	trial := s.lastSoak()
	if trial == nil {
		return
	}
	if trial.rulesOut() {
		list.add(SoakFailed, "%s did not last its soak (%s, within %s) and is no longer the answer; "+
			"to confirm and soak the next best, run tune again with this study's name and --soak", trial.Config, trial.trouble(), roughly(trial.Seconds))
	}
	soak := trial.Soak
	if soak == nil {
		if trial.Error == nil {
			list.add(SoakShort, "the program reported no batches, so its soak shows nothing; have it print progress lines")
		}
		return
	}
	if soak.Falling {
		list.add(RateFalling, "during the soak the rate fell from %.0f to %.0f samples/s, so a long job will be slower than the probes; "+
			"look for a cache that the data outgrows, burst credits that run out, or a hot CPU", soak.EarlyRate, soak.LateRate)
	}
	for _, growth := range soak.Growing {
		remedy := "look for something that the loader keeps for each sample"
		if growth.Resource == host.Memory {
			remedy += ", or for Python lists that forked workers copy as they read them"
		}
		list.add(Growing(growth.Resource), "during the soak %s grew by %s a minute, and at that pace would run out %s into the job; %s",
			growth.Resource.Label(), growth.Resource.Format(int64(60*growth.PerSecond)), roughly(growth.RunsOutSeconds), remedy)
	}
}

func roughly(s float64) string {
	switch {
	case s < 120:
		return fmt.Sprintf("%.0f s", s)
	case s < 2*3600:
		return fmt.Sprintf("%.0f min", s/60)
	}
	return fmt.Sprintf("%.1f h", s/3600)
}

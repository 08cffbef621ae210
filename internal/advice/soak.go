package advice

import (
	"fmt"

	"github.com/feedtune/feedtune/internal/host"
)

func (s *review) warnOfSoak(list *warningList) {
	trial := s.LastSoak()
	if trial == nil {
		return
	}
	if trial.RulesOut() {
		list.add(SoakFailed, "%s did not last its soak (%s, within %s) and is no longer the answer; "+
			"to confirm and soak the next best, run tune again with this study's name and --soak", trial.Config,
			trial.Trouble(), roughly(trial.Seconds))
	}
	soak := trial.Soak
	if soak == nil {
		if trial.Error == nil {
			list.add(SoakShort,
				"the program reported no batches, so its soak shows nothing; have it print progress lines")
		}
		return
	}
	if soak.Falling {
		list.add(RateFalling, "during the soak the rate fell from %.0f to %.0f samples/s, so a long job will be "+
			"slower than the probes; "+
			"look for a cache that the data outgrows, burst credits that run out, or a hot CPU", soak.EarlyRate,
			soak.LateRate)
	}
	for _, growth := range soak.Growing {
		remedy := "look for something that the loader keeps for each sample"
		if growth.Resource == host.Memory {
			remedy += ", or for Python lists that forked workers copy as they read them"
		}
		list.add(Growing(growth.Resource),
			"during the soak %s grew by %s a minute, and at that pace would run out %s into the job; %s",
			growth.Resource.Label(), growth.Resource.Format(int64(60*growth.PerSecond)),
			roughly(growth.RunsOutSeconds), remedy)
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

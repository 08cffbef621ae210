package tuner

import "slices"

// isDisturbed reports whether other jobs took clearly more cores than they
// usually do here. A load that stays is part of the machine, and is not waited out.
func (t *Tuner) isDisturbed(trial Trial) bool {
	trials := t.study.Trials
	if trial.Phase == PhaseBaseline || trial.Phase == PhaseSoak || trial.Phase == PhaseAudit || trial.Rate == 0 || !slices.ContainsFunc(trials, Trial.usable) || trials[len(trials)-1].Disturbed {
		return false
	}
	usual := usualLoad(trials[max(0, len(trials)-5):], t.study.Host.Cores)
	return trial.Taken(t.study.Host.Cores) > usual+noticeableLoad(t.study.Host.Cores)
}

// usualLoad returns the median number of cores that other jobs took.
func usualLoad(trials []Trial, cores float64) float64 {
	var loads []float64
	for _, trial := range trials {
		if trial.AllowedCores > 0 {
			loads = append(loads, trial.Taken(cores))
		}
	}
	return median(loads)
}

func noticeableLoad(cores float64) float64 { return max(0.4, 0.15*cores) }

// median returns the lower one of an even count, and 0 of none.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}

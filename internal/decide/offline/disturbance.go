package offline

import (
	"slices"

	"github.com/feedtune/feedtune/internal/studies"
)

// isDisturbed reports whether other jobs took clearly more cores than they
// usually do here. A load that stays is part of the machine, and is not waited out.
func (t *Tuner) isDisturbed(trial studies.Trial) bool {
	trials := t.study.Trials
	if trial.Phase == studies.PhaseBaseline || trial.Phase == studies.PhaseSoak || trial.Phase == studies.PhaseAudit ||
		trial.Rate == 0 || !slices.ContainsFunc(trials, studies.Trial.Usable) || trials[len(trials)-1].Disturbed {
		return false
	}
	usual := t.study.UsualLoad(trials[max(0, len(trials)-5):])
	return trial.Taken(t.study.Host.Cores) > usual+t.study.NoticeableLoad()
}

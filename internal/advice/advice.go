// Package advice derives from a study what its user should know: the diagnosis, the warnings and the suggestions.
package advice

import (
	"errors"
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/studies"
)

// ErrNoAnswer means that no configuration inside the space could be measured.
var ErrNoAnswer = errors.New("no configuration could be measured")

// A review is a study whose figures have been concluded.
type review struct {
	*studies.Study
	evidence equivalence.Evidence
}

func reviewOf(study *studies.Study) *review { return &review{study, study.Evidence()} }

// Conclude brings a study's figures and its advice up to date.
func Conclude(study *studies.Study) {
	if study.Live != nil { // it is stored with them
		return
	}
	study.Conclude()
	s := reviewOf(study)
	if s.Best != nil {
		s.Diagnosis, s.Contributions, s.Suggestions = s.diagnose(), s.contributions(), s.suggestions()
	}
	s.BudgetNeeded, s.Warnings = s.budgetNeeded(), s.warnings()
}

// WhyNoAnswer explains a study that has none. The error is an ErrNoAnswer.
func WhyNoAnswer(study *studies.Study) error {
	s := reviewOf(study)
	for _, trial := range slices.Backward(s.Trials) {
		if len(trial.OverLimit) > 0 {
			return fmt.Errorf("%w within the limits; the last that was tried, %s", ErrNoAnswer, s.explainLimit(trial))
		}
		if trial.Wrong == equivalence.DuplicateSamples {
			return fmt.Errorf("%w without %s: the workers of %s repeat each other's samples. "+
				"Give each its own share, by torch.utils.data.get_worker_info(), or allow --workers 1", ErrNoAnswer,
				equivalence.DuplicateSamples, trial.Config)
		}
		if fault := s.evidence.FaultAgainst(trial.Config); fault != nil {
			return fmt.Errorf("%w without %s: %s", ErrNoAnswer, fault.Code, s.explainFault(*fault))
		}
		if trial.OutOfRequests {
			return fmt.Errorf("%w within --max-requests; resume the study with more", ErrNoAnswer)
		}
		if trial.Error != nil {
			return fmt.Errorf("%w; the last to fail was %s: %w", ErrNoAnswer, trial.Config, trial.Error)
		}
	}
	return fmt.Errorf("%w in the time given; resume the study, or give it a larger --budget", ErrNoAnswer)
}

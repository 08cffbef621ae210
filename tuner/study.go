package tuner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// A Study is a definition, its trials, and the figures that follow from them.
type Study struct {
	Name string `json:"study"`
	// Seconds is the time taken, over all resumes and with the start of the process.
	Seconds float64 `json:"seconds"`
	// GainConfirmed says that the whole 95% interval of Gain lies above 1.
	GainConfirmed bool `json:"gain_confirmed"`
	// Best is nil while there is no answer.
	Best     *probe.Summary `json:"best"`
	Baseline *probe.Summary `json:"baseline"`
	// Gain is nil unless Best differs from the baseline and both were probed afresh.
	Gain *Gain `json:"gain"`
	// PaybackSeconds is how long the job must run with Best to win back Seconds.
	PaybackSeconds float64         `json:"payback_seconds,omitempty"`
	Warnings       []probe.Warning `json:"warnings"`
	Traffic        probe.Traffic   `json:"traffic,omitzero"`
	// SameTraining is nil where the target shows no samples, and in a study from before there was this check.
	SameTraining *SameTraining `json:"same_training,omitempty"`
	// Fed is nil unless the study ended because the job's own settings keep its step fed.
	Fed *Fed `json:"fed,omitempty"`
	// BudgetNeeded is set, in seconds, where the study cannot tell: it has no intervals, or one is wider than WidestShown.
	BudgetNeeded float64 `json:"budget_needed_seconds,omitempty"`
	// WholeJob is nil unless the target is a script that spends a noticeable time outside its training steps.
	WholeJob *WholeJob `json:"whole_job,omitempty"`
	// Live is nil unless the job was tuned while it ran.
	Live *Live `json:"live,omitempty"`
	// SlowestNode is nil unless the job has several.
	SlowestNode *SlowestNode `json:"slowest_node,omitempty"`
	// Diagnosis is nil while there is no answer.
	Diagnosis *Diagnosis `json:"diagnosis"`
	// Contributions is set for a confirmed gain from several knobs, the largest first.
	Contributions []Contribution `json:"contributions,omitempty"`
	Suggestions   []Suggestion   `json:"suggestions,omitempty"`
	// Soak is nil unless Best was soaked.
	Soak *probe.Soak `json:"soak,omitempty"`
	// Finished is false for a study that is running, or that a resume would go on with.
	Finished bool `json:"finished"`
	Definition
	Versions map[string]string `json:"versions,omitempty"`
	Trials   []Trial           `json:"trials"`

	profiled profileResult
	checks   []check
	stages   stages
	further  further
}

// A Gain is the best rate over the baseline's, with its 95% interval.
type Gain struct {
	Ratio float64 `json:"ratio"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// An Overview is what a list shows of a study.
type Overview struct {
	Study         string         `json:"study"`
	Target        string         `json:"target"`
	Created       time.Time      `json:"created"`
	Finished      bool           `json:"finished"`
	TrialCount    int            `json:"trial_count"`
	Seconds       float64        `json:"seconds"`
	GainConfirmed bool           `json:"gain_confirmed"`
	Gain          *Gain          `json:"gain"`
	Best          *probe.Summary `json:"best"`
	// IsLive says that the job was tuned while it ran.
	IsLive bool `json:"live,omitempty"`
}

// Overview returns the study without its trials.
func (s *Study) Overview() Overview {
	return Overview{s.Name, s.Target, s.Created, s.Finished, len(s.Trials), s.Seconds, s.GainConfirmed, s.Gain, s.Best, s.Live != nil}
}

// conclude derives the figures from the trials.
func (s *Study) conclude() {
	if s.Live != nil { // it is stored with its figures
		return
	}
	s.markWrong()
	s.Traffic = trafficOf(s.Trials)
	var answer probe.Config
	if n := len(s.Trials); n > 0 {
		answer, s.Seconds = s.Trials[n-1].Leader, max(s.Trials[n-1].EndSeconds, s.stages.EndSeconds)
	}
	if answer != nil && s.faultAgainst(answer) != nil { // the study stopped right after the check
		answer = nil
		if s.BaselineAllowed() {
			answer = s.Defaults
		}
	}
	phase := ""
	c, begun := confirmationOf(s)
	if begun {
		answer = c.answer(s)
	}
	confirmed := begun && c.hasIntervals()
	if confirmed && c.steps == nil {
		phase = PhaseConfirm
	}
	if s.Fed = s.fed(); s.Fed != nil {
		answer = s.Defaults
	}
	s.Baseline = cmp.Or(s.summarize(s.Defaults, phase), s.summarize(s.Defaults, ""))
	if answer != nil {
		s.Best = s.summarize(answer, phase)
	}
	s.takeStepwiseRates(c, answer)
	if confirmed && !c.alone && !answer.Same(s.Defaults) {
		gain := c.gain()
		s.Gain, s.GainConfirmed = &gain, gain.Low > 1
		if s.GainConfirmed {
			s.PaybackSeconds = s.Seconds / (gain.Ratio - 1)
		}
	}
	if soak := s.lastSoak(); soak != nil && soak.Config.Same(answer) {
		s.Soak = soak.Soak
	}
	if s.Best != nil {
		s.Diagnosis, s.Contributions, s.Suggestions = s.diagnose(), s.contributions(), s.suggestions()
	}
	s.SlowestNode = s.slowestNode()
	s.concludeChecks()
	s.BudgetNeeded = s.budgetNeeded(c)
	s.Warnings = s.warnings(confirmed || s.Fed != nil, phase)
}

// summarize returns nil if config has no usable probe in that phase.
func (s *Study) summarize(config probe.Config, phase string) *probe.Summary {
	probes := probesOf(s.Trials, config, phase)
	if len(probes) == 0 {
		return nil
	}
	summary := probe.Summarize(config, probes)
	return &summary
}

// BaselineAllowed reports whether the baseline could be the answer: it lies in the space, runs, and keeps the limits.
func (s *Study) BaselineAllowed() bool {
	return s.Space.grid(s.Defaults).Contains(s.Defaults) && !slices.ContainsFunc(ruledOut(s.Trials), func(t Trial) bool { return t.Config.Same(s.Defaults) })
}

// comparesWith reports whether there is a baseline that differs from winner and has not failed.
func (s *Study) comparesWith(winner probe.Config) bool {
	return !winner.Same(s.Defaults) && s.baselineFailure() == nil
}

func (s *Study) baselineFailure() *probe.Failure {
	for _, trial := range ruledOut(s.Trials) {
		if trial.Error != nil && trial.Config.Same(s.Defaults) {
			return trial.Error
		}
	}
	return nil
}

func (s *Study) whyNoAnswer() error {
	for _, trial := range slices.Backward(s.Trials) {
		if len(trial.OverLimit) > 0 {
			return fmt.Errorf("%w within the limits; the last that was tried, %s", ErrNoAnswer, s.explainLimit(trial))
		}
		if trial.Wrong == DuplicateSamples {
			return fmt.Errorf("%w without %s: the workers of %s repeat each other's samples. "+
				"Give each its own share, by torch.utils.data.get_worker_info(), or allow --workers 1", ErrNoAnswer, DuplicateSamples, trial.Config)
		}
		if fault := s.faultAgainst(trial.Config); fault != nil {
			return fmt.Errorf("%w without %s: %s", ErrNoAnswer, fault.code, s.explainFault(*fault))
		}
		if trial.OutOfRequests {
			return fmt.Errorf("%w within --max-requests; resume the study with more", ErrNoAnswer)
		}
		if trial.Error != nil {
			return fmt.Errorf("%w; the last to fail was %s: %w", ErrNoAnswer, trial.Config, trial.Error)
		}
	}
	return fmt.Errorf("%w in the time given; resume the study, or give it a larger budget", ErrNoAnswer)
}

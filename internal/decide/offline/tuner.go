// Package offline is the policy of a study: what to probe next, and when to stop. It has five phases, each in a file:
// baseline, optimize, confirm, explain and soak.
package offline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/base/version"
	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// A Subject is what a Tuner needs to know of the loader that its caller measures. Every field is optional.
type Subject struct {
	// Now reads the clock on which the budget runs. The default is the real one.
	Now func() time.Duration
	// Abilities say which probes of the diagnosis, and whether comparisons, may be proposed.
	Abilities probe.Abilities
	// Restart returns the time that the next probe must spend on starting the job again, since that has ended.
	Restart func() time.Duration
	// Versions returns those of its libraries, which are stored with the study.
	Versions func() map[string]string
}

// A Proposal is what a Tuner wants next: a probe or, if Pause is above 0, only that much time to pass.
type Proposal struct {
	Pause time.Duration
	// Phase is that of the trial, PhaseStage, PhaseDiagnosis or PhaseCheck.
	Phase   string
	Request probe.Request
	Plan    probe.Plan
}

// A Tuner is an open study. What it asks for follows from the stored trials and the seed
// alone, so a resumed study takes the path that it would have taken. It is for one
// goroutine, and must be closed.
type Tuner struct {
	subject Subject
	options Options
	store   studies.Store
	study   *studies.Study
	grid    *search.Grid
	sampler search.Sampler
	costs   search.Costs
	// kept is the baseline with the extra knobs for which the sampler was made. lastProbed says which process is
	// running.
	kept, lastProbed probe.Config
	clock

	// diagnosed says which probes of the diagnosis have been made, by whether their batch was cached.
	diagnosed map[bool]bool

	// phases holds those that have not ended, and last is the latest trial of the first.
	phases []phase
	last   *step
	// asked waits for its measurement.
	asked  *step
	pause  time.Duration
	err    error
	unlock func()
}

// A phase returns its next step, or nil once it has ended. last is its step before, or nil.
type phase func(last *step) (*step, error)

// A step is a proposal on its way to become a trial, a check, or a part of the diagnosis.
type step struct {
	Proposal
	trial studies.Trial
	id    int
	began time.Duration
}

// Open creates the study that options describe, or resumes it.
func Open(ctx context.Context, subject Subject, options Options) (*Tuner, error) {
	if err := options.complete(ctx); err != nil {
		return nil, err
	}
	t := &Tuner{subject: subject, options: options, unlock: func() {}}
	if locker, ok := options.Storage.(studies.LockingStorage); ok {
		unlock, err := locker.LockStudy(options.Name)
		if err != nil {
			return nil, err
		}
		t.unlock = sync.OnceFunc(unlock)
	}
	var err error
	if t.store, t.study, err = studies.Open(options.Storage, options.Name, options.Definition); err != nil {
		t.unlock()
		return nil, err
	}
	if !t.study.Finished || t.study.NeedsSoak(options.Soak) {
		t.begin()
	}
	return t, nil
}

func (t *Tuner) begin() {
	t.startClock()
	t.grid = t.study.Space.Grid(t.study.Defaults)
	t.lastProbed = t.study.Defaults
	t.diagnosed = map[bool]bool{}
	t.reserveForExplaining()
	t.observe()
	t.phases = []phase{t.baseline, t.optimize, t.confirm, t.explain, t.soak}
	t.err = t.saveLog()
}

// Ask returns what to do next, or false once the study has ended. A probe is answered
// with Tell, and until then Ask repeats it. A pause needs no answer.
func (t *Tuner) Ask() (proposal Proposal, more bool) {
	if pause := t.pause; pause > 0 && t.err == nil {
		t.pause = 0
		return Proposal{Pause: pause}, true
	}
	for t.asked == nil && t.err == nil && len(t.phases) > 0 {
		if t.asked, t.err = t.phases[0](t.last); t.asked == nil {
			t.phases, t.last = t.phases[1:], nil
		}
	}
	if t.asked == nil {
		return Proposal{}, false
	}
	return t.asked.Proposal, true
}

// Tell stores what probe.Measure returned for the latest proposal. A *probe.Failure and
// probe.ErrOutOfTime are results. Any other error ends the study, as one of the storage does.
func (t *Tuner) Tell(measurement probe.Measurement, err error) error {
	told := t.asked
	if told == nil {
		return errors.New("no probe was asked for; call Ask before each Tell")
	}
	t.asked, t.last = nil, told
	if told.Phase != studies.PhaseCheck {
		t.lastProbed = told.Request.Config
	}
	t.recordComparison(told, measurement.Comparison)
	if told.trial.Config != nil {
		t.err = t.recordTrial(told, measurement, err)
		return t.err
	}
	switch told.Phase {
	case studies.PhaseDiagnosis:
		t.recordProfile(told, measurement)
	case studies.PhaseStage:
		t.err = t.recordStage(told, measurement, err)
	case studies.PhaseCheck:
		t.observe()
	}
	t.study.Stages.EndSeconds = (t.age + t.now()).Seconds()
	t.err = cmp.Or(t.err, t.saveLog())
	return t.err
}

// Release lets another process open the study. Close does that too.
func (t *Tuner) Release() { t.unlock() }

// Close returns the study as it stands. One that has not ended can be resumed, and a
// probe that was never told leaves no trial. The error is ErrNoAnswer, or what ended the study.
func (t *Tuner) Close() (*studies.Study, error) {
	defer t.unlock()
	if t.asked != nil && t.asked.trial.Config != nil {
		t.err = t.store.Abandon(t.asked.id)
	}
	t.asked, t.phases, t.pause = nil, nil, 0
	advice.Conclude(t.study)
	if t.err == nil && t.study.Finished {
		t.err = t.store.SetOverview(new(t.study.Overview()))
	}
	if t.err == nil && t.study.Best == nil {
		t.err = advice.WhyNoAnswer(t.study)
	}
	return t.study, t.err
}

// saveLog asks for the versions each time, since the job may have imported more.
func (t *Tuner) saveLog() error {
	t.study.Versions = map[string]string{version.Key: version.Number()}
	if t.subject.Versions != nil {
		maps.Copy(t.study.Versions, t.subject.Versions())
	}
	return t.store.SaveLog(t.study)
}

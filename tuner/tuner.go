package tuner

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/base/version"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

// A Subject is what a Tuner needs to know of the loader that its caller measures. Every field is optional.
type Subject struct {
	// Now reads the clock on which the budget runs. The default is the real one.
	Now func() time.Duration
	// Abilities say which probes of the diagnosis, and whether comparisons, may be proposed.
	Abilities probe.Abilities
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
	store   store
	study   *Study
	grid    *search.Grid
	sampler search.Sampler
	costs   search.Costs
	// kept is the baseline with the further knobs for which the sampler was made. lastProbed says which process is running.
	kept, lastProbed probe.Config
	clock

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
	trial Trial
	id    int
	began time.Duration
	// isAside says that it is for a contribution or a suggestion.
	isAside bool
}

// Open creates the study that options describe, or resumes it.
func Open(ctx context.Context, subject Subject, options Options) (*Tuner, error) {
	if err := options.complete(ctx); err != nil {
		return nil, err
	}
	t := &Tuner{subject: subject, options: options, unlock: func() {}}
	if locker, ok := options.Storage.(LockingStorage); ok {
		unlock, err := locker.LockStudy(options.Name)
		if err != nil {
			return nil, err
		}
		t.unlock = sync.OnceFunc(unlock)
	}
	var err error
	if t.store, t.study, err = openStore(options); err != nil {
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
	t.grid = t.study.Space.grid(t.study.Defaults)
	t.lastProbed = t.study.Defaults
	t.reserveForDiagnosis()
	t.observe()
	t.phases = []phase{t.baseline(), t.ceiling, t.watchIfFed, t.endIfFed, t.feedStep, t.search, t.confirm, t.apportion, t.profile, t.suggest, t.soak}
	t.err = t.storeVersions()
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
	if told.Phase != PhaseCheck {
		t.lastProbed = told.Request.Config
	}
	if t.err = t.recordComparison(told, measurement.Comparison); t.err != nil {
		return t.err
	}
	switch told.Phase {
	case PhaseDiagnosis:
		t.err = t.recordProfile(told, measurement)
	case PhaseStage:
		t.err = t.recordStage(told, measurement, err)
	case PhaseCheck:
		t.observe()
	default:
		t.err = t.recordTrial(told, measurement, err)
	}
	return t.err
}

// Close returns the study as it stands. One that has not ended can be resumed, and a
// probe that was never told leaves no trial. The error is ErrNoAnswer, or what ended the study.
func (t *Tuner) Close() (*Study, error) {
	defer t.unlock()
	if t.asked != nil && t.asked.trial.Config != nil {
		t.err = t.store.abandon(t.asked.id)
	}
	t.asked, t.phases, t.pause = nil, nil, 0
	t.study.conclude()
	if t.err == nil && t.study.Finished {
		t.err = t.store.setJSON(overviewKey, t.study.Overview())
	}
	if t.err == nil && t.study.Best == nil {
		t.err = t.study.whyNoAnswer()
	}
	return t.study, t.err
}

func (t *Tuner) storeVersions() error {
	t.study.Versions = map[string]string{version.Key: version.Number()}
	if t.subject.Versions != nil {
		maps.Copy(t.study.Versions, t.subject.Versions())
	}
	return t.store.setJSON(versionsKey, t.study.Versions)
}

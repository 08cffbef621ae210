package offline

import (
	"cmp"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// The shares of the budget.
const (
	// The baseline's probe takes this at most, and one of slow steps measures for stepwiseShare.
	baselineShare, stepwiseShare = 1. / 3, 1. / 6
	// windowShare bounds the window of a probe in the search.
	windowShare = 1. / 20
	// The search leaves confirmShare to the confirmation, thoroughShare in a thorough study, and clearShare of a clear
	// gain.
	confirmShare, thoroughShare, clearShare = 1. / 3, 0.65, 0.1
	// spareShare is not spent on narrowing an interval, since each probe narrows it less.
	spareShare   = 0.3
	explainShare = 1. / 15
	// slackShare is left for the last probe to end in.
	slackShare = 0.01
)

// The shares of MaxRequests for the baseline, for a probe of the search, and for all the confirmation.
const baselineRequests, searchRequests, confirmRequests = 0.25, 0.1, 0.45

func (t *Tuner) share(share float64) time.Duration {
	return seconds(share * t.options.Budget.Seconds())
}

// A clock holds the times of one opening of a study.
type clock struct {
	// yielded is the time that other studies had, which now leaves out.
	yielded time.Duration
	// age is the study's age when the clock read 0.
	age time.Duration
	// deadline is 0 until the first batch starts the budget.
	deadline time.Duration
	// reserved is the part of the budget that Options.Budget leaves to the diagnosis.
	reserved time.Duration
	// forSuggestion is the part of reserved that was added for a probe of threads.
	forSuggestion time.Duration
	// setAside is the part that it leaves to the caller.
	setAside time.Duration
	// takenBack is how much of that the confirmation has had instead.
	takenBack time.Duration
	// startUp is what it took to get to that batch. A new process costs it again.
	startUp time.Duration
}

func (t *Tuner) startClock() {
	if t.subject.Now == nil {
		t.subject.Now = probe.ClockOf(nil)
	}
	if t.subject.Restart == nil {
		t.subject.Restart = func() time.Duration { return 0 }
	}
	t.age = t.options.Elapsed - t.now()
	if n := len(t.study.Trials); n > 0 {
		t.age += seconds(t.study.Trials[n-1].EndSeconds)
	}
}

func (t *Tuner) now() time.Duration { return t.subject.Now() - t.yielded }

// startBudget dates the budget from the probe's first batch. It returns when
// the probe itself began, after the start of a process.
func (t *Tuner) startBudget(began, ended time.Duration, m probe.Measurement) time.Duration {
	firstBatch := ended
	if m.Rate > 0 {
		firstBatch = began + m.StartUp
	}
	t.deadline = firstBatch + t.options.Budget
	if t.options.Spent > 0 { // a long look for the training loader must leave the study some time
		t.deadline -= min(t.options.Spent+firstBatch-began, t.options.Budget/2)
	}
	t.startUp = t.options.Elapsed + firstBatch - began
	return max(began, firstBatch-seconds(m.FactorySeconds+m.FirstBatchSeconds))
}

// left returns the time that probes can still have. It is none once the requests are spent.
func (t *Tuner) left() time.Duration {
	if t.requestsLeft() <= 0 {
		return 0
	}
	if t.deadline == 0 {
		return t.options.Budget
	}
	return t.deadline - t.setAside - t.now() - t.subject.Restart()
}

// askForSetAside never takes what the confirmation needs.
func (t *Tuner) askForSetAside(latest studies.Trial) {
	if t.options.SetAside == nil || latest.Leader == nil ||
		latest.Phase != studies.PhaseSearch && latest.Phase != studies.PhaseBaseline {
		return
	}
	leader := t.study.Summarize(latest.Leader, "")
	wanted := t.options.SetAside(cmp.Or(t.study.Summarize(t.study.Defaults, ""), leader).Rate, leader.Rate)
	t.setAside = max(t.setAside, min(wanted, t.setAside+t.left()-t.confirmationReserve(latest.Leader)))
}

// takeBack gives a confirmation that has no intervals yet the time that was kept for the caller, and then
// that for a suggestion. Neither matters without an answer. Longer windows get half of the caller's time at most.
func (t *Tuner) takeBack(winner, next probe.Config) {
	needed, wanted := t.pairCost(winner, 2*leastWindow)-t.left(), t.pairCost(winner, 2*probe.UsualWindow)-t.left()
	more := min(t.setAside, max(0, needed, min(wanted, (t.setAside-t.takenBack)/2)))
	t.setAside, t.takenBack = t.setAside-more, t.takenBack+more
	if t.left() < 3*t.probeCost(next, 0)/2 {
		t.keepForSuggestion(0)
	}
}

// keepForSuggestion moves time between the study and its reserve, so that this much of it is for a suggestion.
func (t *Tuner) keepForSuggestion(kept time.Duration) {
	more := kept - t.forSuggestion
	t.deadline, t.reserved, t.forSuggestion = t.deadline-more, t.reserved+more, kept
}

func (t *Tuner) yield() {
	if t.options.Yield != nil {
		began := t.now()
		t.options.Yield()
		t.yielded += t.now() - began
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

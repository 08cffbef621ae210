package tuner

import (
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// The shares of MaxRequests for the baseline, for a probe of the search, and for all the confirmation.
const baselineRequests, searchRequests, confirmRequests = 0.25, 0.1, 0.45

func trafficOf(trials []Trial) (total probe.Traffic) {
	for _, trial := range trials {
		total = total.Add(trial.Traffic)
	}
	return total
}

// requestsLeft counts those of earlier runs too.
func (t *Tuner) requestsLeft() int64 {
	if t.options.MaxRequests == 0 {
		return math.MaxInt64
	}
	return t.options.MaxRequests - trafficOf(t.study.Trials).Requests
}

func (t *Tuner) requestShare(share float64) int64 {
	return int64(math.Ceil(share * float64(t.options.MaxRequests)))
}

// limitRequests gives a probe its share, unless its plan has one.
func (t *Tuner) limitRequests(plan *probe.Plan, phase string) {
	if t.options.MaxRequests == 0 || plan.MaxRequests > 0 {
		return
	}
	share := searchRequests
	if phase == PhaseSoak {
		share = 1
	} else if !slices.ContainsFunc(t.study.Trials, Trial.usable) {
		share = baselineRequests
	}
	plan.MaxRequests = min(t.requestShare(share), t.requestsLeft())
}

// earnsRetry reports whether a refused probe gets another chance: the first refusal may be owed to the probes before it.
func (t *Tuner) earnsRetry(trial Trial) bool {
	wasRetried := slices.ContainsFunc(t.study.Trials, func(other Trial) bool { return other.Repeated && other.Config.Same(trial.Config) })
	return trial.trouble() == probe.RateLimited && trial.Phase != PhaseSoak && trial.Phase != PhaseAudit && !wasRetried
}

// longestGap bounds the pause that a server's earlier refusals put between probes.
const longestGap = 5 * time.Second

// backOff returns the wait after HTTP 429, and from then on a gap between probes. If
// the server asks for more time than is left, the budget counts as spent.
func (t *Tuner) backOff(trial Trial) time.Duration {
	refusals := 0
	for _, other := range t.study.Trials {
		if other.trouble() == probe.RateLimited {
			refusals++
		}
	}
	switch {
	case trial.Phase == PhaseSoak:
		return 0
	case trial.trouble() != probe.RateLimited:
		return min(longestGap, time.Duration(refusals)*time.Second/2, t.left()/20)
	}
	pause := max(trial.Error.RetryAfter, time.Second<<min(refusals-1, 4))
	if pause >= t.left() {
		t.deadline = max(1, t.now())
		return 0
	}
	return pause
}

func (s *Study) warnOfRequests(list *warningList) {
	cut := slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.OutOfRequests })
	if s.MaxRequests > 0 && s.Traffic.Requests == 0 {
		list.add(RequestsUnseen, "no request was seen, so --max-requests bounded nothing; the loader's client may be native code, or run in spawned workers")
	} else if cut {
		list.add(RequestLimit, "--max-requests cut probes short, so their rates are rough; allow more for a surer answer")
	}
}

package offline

import (
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// requestsLeft counts those of earlier runs too.
func (t *Tuner) requestsLeft() int64 {
	if t.options.MaxRequests == 0 {
		return math.MaxInt64
	}
	return t.options.MaxRequests - studies.TrafficOf(t.study.Trials).Requests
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
	if phase == studies.PhaseSoak {
		share = 1
	} else if !slices.ContainsFunc(t.study.Trials, studies.Trial.Usable) {
		share = baselineRequests
	}
	plan.MaxRequests = min(t.requestShare(share), t.requestsLeft())
}

// earnsRetry reports whether a refused probe gets another chance: the first refusal may be owed to the probes before
// it.
func (t *Tuner) earnsRetry(trial studies.Trial) bool {
	wasRetried := slices.ContainsFunc(t.study.Trials, func(other studies.Trial) bool {
		return other.Repeated && other.Config.Same(trial.Config)
	})
	return trial.Trouble() == probe.RateLimited && trial.Phase != studies.PhaseSoak &&
		trial.Phase != studies.PhaseAudit && !wasRetried
}

// longestGap bounds the pause that a server's earlier refusals put between probes.
const longestGap = 5 * time.Second

// backOff returns the wait after HTTP 429, and from then on a gap between probes. If
// the server asks for more time than is left, the budget counts as spent.
func (t *Tuner) backOff(trial studies.Trial) time.Duration {
	refusals := 0
	for _, other := range t.study.Trials {
		if other.Trouble() == probe.RateLimited {
			refusals++
		}
	}
	switch {
	case trial.Phase == studies.PhaseSoak:
		return 0
	case trial.Trouble() != probe.RateLimited:
		return min(longestGap, time.Duration(refusals)*time.Second/2, t.left()/20)
	}
	pause := max(trial.Error.RetryAfter, time.Second<<min(refusals-1, 4))
	if pause >= t.left() {
		t.deadline = max(1, t.now())
		return 0
	}
	return pause
}

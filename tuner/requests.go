package tuner

import (
	"math"
	"slices"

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
func (r *run) requestsLeft() int64 {
	if r.options.MaxRequests == 0 {
		return math.MaxInt64
	}
	return r.options.MaxRequests - trafficOf(r.study.Trials).Requests
}

func (r *run) requestShare(share float64) int64 {
	return int64(math.Ceil(share * float64(r.options.MaxRequests)))
}

// limitRequests gives a probe its share, unless its plan has one.
func (r *run) limitRequests(plan *probe.Plan, phase string) {
	if r.options.MaxRequests == 0 || plan.MaxRequests > 0 {
		return
	}
	share := searchRequests
	if phase == PhaseSoak {
		share = 1
	} else if !slices.ContainsFunc(r.study.Trials, Trial.usable) {
		share = baselineRequests
	}
	plan.MaxRequests = min(r.requestShare(share), r.requestsLeft())
}

func (s *Study) warnOfRequests(list *warningList) {
	cut := slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.OutOfRequests })
	if s.MaxRequests > 0 && s.Traffic.Requests == 0 {
		list.add("requests_unseen", "no request was seen, so --max-requests bounded nothing; the loader's client may be native code, or run in spawned workers")
	} else if cut {
		list.add("request_limit", "--max-requests cut probes short, so their rates are rough; allow more for a surer answer")
	}
}

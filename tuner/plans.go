package tuner

import (
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// searchWindow is the least that a probe of the search measures. It is short,
	// because most noise lies between probes: two short ones beat one long one.
	searchWindow    = 350 * time.Millisecond
	searchPrecision = 0.08
	// loserShare is the share of the leader's rate below which a probe may be dropped.
	loserShare = 0.8
)

// searchPlan gives a configuration more time with each probe that it earns.
func (r *run) searchPlan(config probe.Config, limit time.Duration) probe.Plan {
	visits := float64(len(probesOf(r.study.Trials, config, "")))
	stretch := min(3, 1+0.7*visits)
	window := min(time.Duration(stretch*float64(searchWindow)), r.options.Budget/20)
	plan := probe.Plan{MinWindow: window, MaxWindow: 2 * window, Precision: searchPrecision / stretch, Limit: limit}
	if leader := r.leader(); leader != nil && r.study.Goal == GoalFastest {
		plan.Floor = loserShare * r.study.summarize(leader, "").Rate
	}
	return plan
}

// giveUpAfter ends a probe that takes far longer than expected, so that a wrong
// guess costs seconds. It doubles with each such probe, in case all are slow to start.
func (r *run) giveUpAfter(config probe.Config) time.Duration {
	rate := r.sampler.expectedRate(r.grid.locate(config))
	if rate == 0 || r.leader() == nil {
		return 0
	}
	expected := r.costs.ofProbe(float64(config.Int(probe.Workers)), float64(max(1, config.Int(probe.BatchSize))), rate)
	allowed := 1.5*expected + 3
	for _, trial := range r.study.Trials {
		if trial.State == Pruned && trial.Rate == 0 {
			allowed = min(2*allowed, r.options.Budget.Seconds())
		}
	}
	return seconds(allowed)
}

// searchTimeLeft keeps back what the confirmation will need, but not from the search's first
// probe: with slow batches, a baseline that is measured three times would be all that the budget buys.
func (r *run) searchTimeLeft() time.Duration {
	leader := r.leader()
	if leader == nil || !slices.ContainsFunc(r.study.Trials, func(t Trial) bool { return t.Phase == PhaseSearch }) {
		return r.left() - r.options.Budget/20
	}
	return r.left() - r.confirmationReserve(leader)
}

// isDisturbed reports whether other jobs took clearly more cores than they
// usually do here. A load that stays is part of the machine, and is not waited out.
func (r *run) isDisturbed(trial Trial) bool {
	trials := r.study.Trials
	if trial.Phase == PhaseBaseline || trial.Phase == PhaseSoak || trial.Phase == PhaseAudit || trial.Rate == 0 || !slices.ContainsFunc(trials, Trial.usable) || trials[len(trials)-1].Disturbed {
		return false
	}
	usual := usualLoad(trials[max(0, len(trials)-5):], r.study.Host.Cores)
	return trial.Taken(r.study.Host.Cores) > usual+noticeableLoad(r.study.Host.Cores)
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

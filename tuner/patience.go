package tuner

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// leastPatience is the silence that is not taken for a hang while the loader works,
	// or where nothing is known of its start. Once it has hung, leastIdle is enough.
	leastPatience, leastIdle = 10 * time.Second, 1500 * time.Millisecond
	// soakPatience lets a long run meet stalls that no probe has.
	soakPatience = time.Minute
)

// addPatience says when a probe has hung: after a few times what it should need.
func (r *run) addPatience(plan *probe.Plan, trial Trial) {
	plan.IdlePatience = leastPatience
	if slices.ContainsFunc(r.study.Trials, Trial.usable) {
		config := trial.Config
		firstBatch, known := r.firstBatchAtMost(config)
		// At worst the workers gain nothing over the first trial.
		first := r.study.Trials[slices.IndexFunc(r.study.Trials, Trial.usable)]
		plan.Patience = leastPatience + seconds(3*roundSamples(config)/first.Rate)
		plan.StartPatience = plan.Patience + 2*r.startUp + seconds(3*r.costs.overhead(config)+1.5*firstBatch)

		plan.IdlePatience = plan.Patience
		hasHung := slices.ContainsFunc(r.study.Trials, func(t Trial) bool { return t.trouble() == probe.Timeout })
		if trial.Phase == PhaseSearch && (known || hasHung) {
			rate := cmp.Or(r.sampler.expectedRate(r.grid.locate(config)), first.Rate)
			idle := probe.UsualStall
			if hasHung {
				idle = leastIdle
			}
			plan.IdlePatience = min(plan.Patience, idle+seconds(3*roundSamples(config)/rate))
		}
		stall := seconds(2 * slices.MaxFunc(r.study.Trials, func(a, b Trial) int { return cmp.Compare(a.LongestStallSeconds, b.LongestStallSeconds) }).LongestStallSeconds)
		plan.Patience, plan.IdlePatience = max(plan.Patience, stall), max(plan.IdlePatience, stall)
		plan.IdleStartPatience = plan.IdlePatience + seconds(r.costs.overhead(config)+1.5*firstBatch)
	}
	if trial.Phase == PhaseSoak {
		plan.Patience, plan.IdlePatience = plan.Patience+soakPatience, plan.IdlePatience+soakPatience
	}
	if r.deadline == 0 {
		plan.LimitFromFirstBatch = true
		plan.StartPatience = max(time.Second, r.options.StartTimeout-r.options.Elapsed)
	}
}

// firstBatchAtMost scales the first batch of earlier trials by every knob that
// could be the size of a batch or a shuffle buffer. It is known if one of them started alike.
func (r *run) firstBatchAtMost(config probe.Config) (seconds float64, known bool) {
	least := map[bool]float64{true: math.Inf(1), false: math.Inf(1)}
	for _, trial := range r.study.Trials {
		if !trial.usable() {
			continue
		}
		scaled, alike := trial.FirstBatchSeconds, trial.Config.InProcess() == config.InProcess()
		for knob, value := range config {
			now, isNumber := asNumber(value)
			if then, wasNumber := asNumber(trial.Config[knob]); !isNumber || !wasNumber {
				alike = alike && value == trial.Config[knob]
			} else if knob != probe.Workers && knob != probe.Prefetch && now > then {
				scaled *= now / max(then, now/64)
			}
		}
		least[alike], known = min(least[alike], scaled), known || alike
	}
	return least[known], known
}

// longestGap bounds the pause that a server's earlier refusals put between probes.
const longestGap = 5 * time.Second

// backOff waits after HTTP 429, and from then on leaves a gap between probes. If the
// server asks for more time than is left, the budget counts as spent.
func (r *run) backOff(ctx context.Context, trial Trial) {
	refusals := 0
	for _, t := range r.study.Trials {
		if t.trouble() == probe.RateLimited {
			refusals++
		}
	}
	pause := min(longestGap, time.Duration(refusals)*time.Second/2, r.left()/20)
	if trial.trouble() == probe.RateLimited {
		pause = max(trial.Error.RetryAfter, time.Second<<min(refusals-1, 4))
		if pause >= r.left() {
			r.deadline = max(1, r.now())
			return
		}
	}
	if pause > 0 {
		probe.Pause(ctx, r.objective, pause)
	}
}

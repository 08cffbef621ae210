package offline

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	// leastPatience is the silence that is not taken for a hang while the loader works,
	// or where nothing is known of its start. Once it has hung, leastIdle is enough.
	leastPatience, leastIdle = 10 * time.Second, 1500 * time.Millisecond
	// soakPatience lets a long run meet stalls that no probe has.
	soakPatience = time.Minute
)

// addTimeouts says when a probe has hung: after a few times what it should need.
func (t *Tuner) addTimeouts(plan *probe.Plan, trial studies.Trial) {
	plan.IdlePatience = leastPatience
	if slices.ContainsFunc(t.study.Trials, studies.Trial.Usable) {
		config := trial.Config
		firstBatch, known := t.firstBatchAtMost(config)
		// At worst the workers gain nothing over the first trial.
		first := t.study.Trials[slices.IndexFunc(t.study.Trials, studies.Trial.Usable)]
		plan.Patience = leastPatience + seconds(3*search.RoundSamples(config)/first.Rate)
		plan.StartPatience = plan.Patience + 2*t.startUp + seconds(3*t.costs.Overhead(config)+1.5*firstBatch)

		plan.IdlePatience = plan.Patience
		hasHung := slices.ContainsFunc(t.study.Trials, func(other studies.Trial) bool {
			return other.Trouble() == probe.Timeout
		})
		if trial.Phase == studies.PhaseSearch && (known || hasHung) {
			rate := cmp.Or(t.sampler.ExpectedRate(config), first.Rate)
			idle := probe.UsualStall
			if hasHung {
				idle = leastIdle
			}
			plan.IdlePatience = min(plan.Patience, idle+seconds(3*search.RoundSamples(config)/rate))
		}
		stall := seconds(2 * slices.MaxFunc(t.study.Trials, func(a, b studies.Trial) int {
			return cmp.Compare(a.LongestStallSeconds, b.LongestStallSeconds)
		}).LongestStallSeconds)
		plan.Patience, plan.IdlePatience = max(plan.Patience, stall), max(plan.IdlePatience, stall)
		plan.IdleStartPatience = plan.IdlePatience + seconds(t.costs.Overhead(config)+1.5*firstBatch)
	}
	if trial.Phase == studies.PhaseSoak {
		plan.Patience, plan.IdlePatience = plan.Patience+soakPatience, plan.IdlePatience+soakPatience
	}
	if t.deadline == 0 {
		plan.LimitFromFirstBatch = true
		plan.StartPatience = max(time.Second, t.options.StartTimeout-t.options.Elapsed)
	}
}

// firstBatchAtMost scales the first batch of earlier trials by every knob that
// could be the size of a batch or a shuffle buffer. It is known if one of them started alike.
func (t *Tuner) firstBatchAtMost(config probe.Config) (seconds float64, known bool) {
	least := map[bool]float64{true: math.Inf(1), false: math.Inf(1)}
	for _, trial := range t.study.Trials {
		if !trial.Usable() {
			continue
		}
		scaled, alike := trial.FirstBatchSeconds, trial.Config.InProcess() == config.InProcess()
		for knob, value := range config {
			now, isNumber := search.Number(value)
			if then, wasNumber := search.Number(trial.Config[knob]); !isNumber || !wasNumber {
				alike = alike && value == trial.Config[knob]
			} else if role := probe.TraitsOf(knob).Role; role != probe.RoleParallelism &&
				role != probe.RoleQueueDepth && now > then {
				scaled *= now / max(then, now/64)
			}
		}
		least[alike], known = min(least[alike], scaled), known || alike
	}
	return least[known], known
}

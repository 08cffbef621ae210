package tuner

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

const (
	// feedMargin is by how much the supply should exceed what the step takes.
	feedMargin = 1.1
	// Further workers have stopped paying once they add less than leastReturn of their share.
	leastReturn                 = 0.3
	mostSupplies, mostFinalists = 4, 3
	// A probe of the supply is left out where it would take more than this share of the budget.
	supplyShare = 0.06
)

// A supplyPoint is what some workers deliver, in samples a second.
type supplyPoint struct{ workers, rate float64 }

// feedStep finds the fewest workers that feed a slow step, from the loader's supply. Only those meet the real step.
// It leaves the study to the usual search where that fails.
func (t *Tuner) feedStep(*step) (*step, error) {
	s, base := t.study, t.study.slowBaseline()
	_, hasThreads := s.Defaults[probe.ReadThreads]
	if s.stages.Ceiling != nil && s.stages.Ceiling.Steps != nil && base == nil && len(s.ownProbes()) > 0 {
		base = &s.ownProbes()[0] // the device has hidden the slow step from it
	}
	if base == nil || s.Finished || s.stages.GivenUp || s.stages.Winner != nil || s.Sampler != SamplerFeedtune || s.Space.find(probe.Workers) < 0 || hasThreads {
		return nil, nil
	}
	finalists := slices.DeleteFunc(slices.Clone(s.Trials), func(trial Trial) bool { return trial.Phase != PhaseSearch || !s.hasKept(trial.Config) })
	supplies := slices.DeleteFunc(slices.Clone(s.stages.Supplies), func(supply stage) bool { return !s.hasKept(supply.Config) })
	f := feeding{s, *base, s.stepSeconds(*base), cmp.Or(base.Steps, cmp.Or(s.stages.Ceiling, &stage{}).Steps).BatchSamples, supplies, finalists}
	config, isSaturated := f.next()
	isFed := len(finalists) > 0 && f.isFed(finalists[len(finalists)-1])
	if next, err := t.tryFurtherOnSupply(f, !isFed && (isSaturated || len(finalists) > 0)); next != nil || err != nil {
		return next, err
	}
	if f.hasTrouble() || s.faultAgainst(config) != nil || config.Same(s.Defaults) && len(finalists) == 0 {
		return nil, t.giveUpStages()
	}
	if len(finalists) == 0 && !isSaturated && f.wantsSupply(config, t.options.Budget) {
		return t.supplyStep(f.withWorkers(f.gradually(config.Int(probe.Workers))), t.supplyPlan(f)), nil
	}
	isNew := !slices.ContainsFunc(finalists, func(trial Trial) bool { return trial.Config.Same(config) && !trial.Disturbed })
	fits := t.left() > 0 && (len(finalists) == 0 || t.left().Seconds() > 1.3*finalists[len(finalists)-1].Seconds)
	if isNew && !isFed && fits && len(finalists) < mostFinalists {
		return t.propose(Trial{Config: config, Phase: PhaseSearch}, t.stepwisePlan(t.left()))
	}
	if s.stages.Winner = f.best(); s.stages.Winner == nil {
		return nil, t.giveUpStages()
	}
	return nil, t.storeStages()
}

func (t *Tuner) supplyPlan(f feeding) probe.Plan {
	round := seconds(f.loadSeconds())
	return probe.Plan{MinWindow: 2 * search.Window, MaxWindow: max(time.Second, round), Precision: searchPrecision, Limit: min(t.left()/4, 5*round+5*time.Second)}
}

func (t *Tuner) giveUpStages() error {
	t.study.stages.GivenUp = true
	t.study.further.Tryouts = slices.DeleteFunc(t.study.further.Tryouts, func(tried tryout) bool { return !t.study.hasTrialWith(tried) })
	t.observe()
	return errors.Join(t.storeStages(), t.storeFurther())
}

func (t *Tuner) stepwisePlan(limit time.Duration) probe.Plan {
	plan := probe.ReportPlan(min(limit/3, finalistSteps))
	plan.Stepwise, plan.Limit = min(finalistSteps, t.options.Budget/6), limit-t.options.Budget/100
	return plan
}

// A feeding is the model of one study: a step, and workers that each take the same time for a batch until something runs out.
type feeding struct {
	*Study
	base probe.Measurement
	// step is the seconds for a sample, and batch the samples in one.
	step, batch float64
	// These have the further knobs that were kept.
	supplies  []stage
	finalists []Trial
}

func (f feeding) hasTrouble() bool {
	return slices.ContainsFunc(f.finalists, Trial.Troubled) || slices.ContainsFunc(f.supplies, func(s stage) bool { return s.Rate == 0 })
}

func (f feeding) isFed(trial Trial) bool {
	if trial.Steps == nil {
		return trial.usable() && trial.WaitShare < probe.FedShare
	}
	return trial.usable() && !trial.CutShort && trial.Steps.SteadyWaitShare() < probe.FedShare
}

func steady(m probe.Measurement) float64 {
	if m.Steps == nil {
		return m.Rate
	}
	return 1 / (m.Steps.Time().Mean - m.Steps.Restart)
}

func (f feeding) ownPoint() supplyPoint {
	if f.Defaults.InProcess() {
		return supplyPoint{1, f.base.Rate / f.base.WaitShare}
	}
	return supplyPoint{float64(f.Defaults.Int(probe.Workers)), steady(f.base)}
}

// points returns the supplies that are known, in the order in which they were measured. A step that waits shows one too.
func (f feeding) points() (points []supplyPoint) {
	if len(f.supplies) == 0 || f.hasKept(withValue(f.Defaults, probe.Workers, 1)) {
		points = append(points, f.ownPoint())
	}
	for _, supply := range f.supplies {
		points = append(points, supplyPoint{float64(supply.Config.Int(probe.Workers)), min(supply.Rate, f.mostOnTheCores(supply.Measurement))})
	}
	for _, trial := range f.finalists {
		if trial.usable() && !trial.CutShort && !f.isFed(trial) {
			points = append(points, supplyPoint{float64(trial.Config.Int(probe.Workers)), steady(trial.Measurement)})
		}
	}
	return points
}

func (f feeding) stepCores() float64 { return cmp.Or(f.stages.Ceiling, &stage{}).Cores }

// mostOnTheCores is the rate at which a loader, as probed alone, and the step would take all the cores together.
func (f feeding) mostOnTheCores(alone probe.Measurement) float64 {
	return feedMargin * f.Host.Cores / max(1e-12, alone.Cores/max(1e-12, alone.Rate)+f.stepCores()*f.step)
}

// loadSeconds is what one worker has lately taken for a batch.
func (f feeding) loadSeconds() float64 {
	latest := f.points()[len(f.points())-1]
	return latest.workers * f.batch / latest.rate
}

// next returns the settings that should feed the step or, if the supply has stopped growing, that get what there is.
func (f feeding) next() (config probe.Config, isSaturated bool) {
	points := f.points()
	latest, best := points[len(points)-1], slices.MaxFunc(points, func(a, b supplyPoint) int { return cmp.Compare(a.rate, b.rate) })
	workers := feedMargin / f.step * latest.workers / latest.rate
	for i := 1; i < len(points) && best.rate*f.step < 1; i++ {
		added := points[i].workers/points[i-1].workers - 1
		isSaturated = isSaturated || added > 0 && points[i].rate/points[i-1].rate-1 < leastReturn*added
	}
	if isSaturated {
		workers = best.workers
		for _, point := range points {
			if point.rate > (1-2*search.Indifference)*best.rate {
				workers = min(workers, point.workers)
			}
		}
	}
	// A worker that computes gains nothing from more company than there are cores.
	busy := (f.base.Cores - f.stepCores()*(1-f.base.WaitShare)) / float64(max(1, f.Ranks)) / (f.base.Rate * f.ownPoint().workers / f.ownPoint().rate)
	if busy > 0 && f.stages.Ceiling != nil || f.Step > 0 && busy > 0 {
		workers = min(workers, math.Ceil(1.5*f.Host.Share(f.Ranks).Cores/busy))
	}
	return f.withWorkers(int(math.Ceil(min(workers, f.mostWorkers())))), isSaturated
}

// wantsSupply is true until a probe of the loader alone has shown enough, where such a probe is cheap.
func (f feeding) wantsSupply(config probe.Config, budget time.Duration) bool {
	isKnown := func(s stage) bool {
		return s.Config.Int(probe.Workers) >= config.Int(probe.Workers)
	}
	return 2.5*f.loadSeconds() < supplyShare*budget.Seconds() && len(f.supplies) < mostSupplies && !slices.ContainsFunc(f.supplies, isKnown)
}

// gradually lets the workers grow by steps, so that no probe swamps the machine unannounced.
func (f feeding) gradually(workers int) int {
	tried := slices.MaxFunc(f.points(), func(a, b supplyPoint) int { return cmp.Compare(a.workers, b.workers) }).workers
	return min(workers, int(max(16, 2*f.Host.Share(f.Ranks).Cores, 4*tried)))
}

// withWorkers gives at least that many a queue that outlasts the longest stall, and has them last if that saves time.
func (f feeding) withWorkers(workers int) probe.Config {
	config := maps.Clone(f.Defaults)
	for _, knob := range f.Space {
		if !slices.Contains(knob.Values, config[knob.Name]) {
			config[knob.Name] = knob.Values[0]
		}
	}
	f.setAtLeast(config, probe.Workers, max(1, workers))
	config = f.withKept(config)
	stall := 0.0
	for _, supply := range f.supplies {
		stall = max(stall, supply.LongestStallSeconds)
	}
	for _, trial := range f.finalists {
		stall = max(stall, trial.LongestStallSeconds+float64(trial.Config.Int(probe.Workers)*trial.Config.Int(probe.Prefetch))*f.step*f.batch*trial.WaitShare)
	}
	round := float64(config.Int(probe.Workers)) * f.step * f.batch
	f.setAtLeast(config, probe.Prefetch, max(2, f.Defaults.Int(probe.Prefetch), int(math.Round(1+stall/round))))
	if i := f.Space.find(probe.PersistentWorkers); i >= 0 && slices.Contains(f.Space[i].Values, any(true)) && f.restartsCost() {
		lasting := maps.Clone(config)
		if lasting[probe.PersistentWorkers] = true; f.faultAgainst(lasting) == nil {
			return lasting
		}
	}
	return config
}

// restartsCost reports whether starting workers took a noticeable part of an epoch, beyond what their first batch does.
func (f feeding) restartsCost() bool {
	first := f.ownPoint()
	start := f.base.FirstBatchSeconds - first.workers*f.batch/first.rate
	if f.Defaults.InProcess() || f.base.WaitShare < 2*probe.FedShare {
		start = f.base.FirstBatchSeconds * float64(min(1, f.Defaults.Int(probe.Workers)))
	}
	for _, supply := range f.supplies {
		start = max(start, supply.FirstBatchSeconds-first.workers*f.batch/first.rate)
	}
	return f.base.EpochSamples > 0 && start > search.Indifference/2*f.step*float64(f.base.EpochSamples)
}

// setAtLeast takes the knob's least value from wanted on, or its highest.
func (f feeding) setAtLeast(config probe.Config, knob string, wanted int) {
	i := f.Space.find(knob)
	if i < 0 {
		return
	}
	var counts []int
	for _, value := range f.Space[i].Values {
		if n, isCount := value.(int); isCount && (knob != probe.Workers || float64(n) <= f.mostWorkers()) {
			counts = append(counts, n)
		}
	}
	slices.Sort(counts)
	if at, _ := slices.BinarySearch(counts, wanted); len(counts) > 0 {
		config[knob] = counts[min(at, len(counts)-1)]
	}
}

// best returns the finalist that fed the step, or else the smallest of the fastest.
func (f feeding) best() probe.Config {
	var best *Trial
	for _, trial := range f.finalists {
		if trial.usable() && !trial.CutShort && (best == nil || f.isFed(trial) || trial.Rate > LikelyGain*best.Rate) {
			best = &trial
		}
	}
	return cmp.Or(best, &Trial{}).Config
}

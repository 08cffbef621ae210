package probe

import (
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/base/stats"
)

const (
	// SlowStep is the time from which a step gives too few batches for the usual probes.
	SlowStep = 80 * time.Millisecond
	// FedShare is the most of its time that a step which counts as fed waits for data.
	FedShare = 0.03

	// Workers that are waited for longer than starvedShare set the pace, whatever the step takes.
	starvedShare = 0.05
	// A probe of slow steps wants leastSteps, leastStepwise of time, and an interval of stepwiseMargin to each side.
	leastSteps, leastStepwise, stepwiseMargin = 6, 4 * time.Second, 0.045
	// longCycle is the length from which one cycle of the loader has to do.
	longCycle = 7 * time.Second
	// fedGlance is for how long a step that never waits is watched, where a whole cycle would take longer.
	fedGlance = 9 * time.Second
	// ampleLead is by how much the first round must beat the steps that it feeds, to show that the next will too.
	ampleLead = 1.5
	// These are the assumed spreads of the loader's time and of the step's from one probe to the next, which no probe
	// can see.
	betweenLoads, betweenSteps = 0.015, 0.02
)

// Steps is the evidence from each step of a probe, in seconds for a sample.
type Steps struct {
	Count int            `json:"count"`
	Step  stats.Estimate `json:"step"`
	// Loading is the time waited, which adds to Step. If Overlapped, it is the workers' whole time, which hides Step.
	Loading    stats.Estimate `json:"loading"`
	Overlapped bool           `json:"overlapped"`
	// Restart is the share of a sample in the wait at each epoch's start.
	Restart float64 `json:"restart"`
	// Cycles is how often every worker was seen to deliver again.
	Cycles       int     `json:"cycles"`
	BatchSamples float64 `json:"batch_samples"`
}

// Time returns the seconds for a sample.
func (s Steps) Time() stats.Estimate {
	if s.Overlapped {
		return stats.Sum(s.Loading, stats.Estimate{Mean: s.Restart})
	}
	return stats.Sum(s.Step, s.Loading, stats.Estimate{Mean: s.Restart})
}

// SteadyWaitShare leaves the start of each epoch out.
func (s Steps) SteadyWaitShare() float64 { return max(0, 1-s.Step.Mean/(s.Time().Mean-s.Restart)) }

func stepOf(batches []Batch, i int) time.Duration {
	s := span(batches, i-1, i)
	return s.duration - s.wait
}

// isStepwise says that the plan takes evidence from each step, and that the latest whole steps were slow.
func (r *Recorder) isStepwise() bool {
	group := max(1, r.loader.StepBatches)
	if r.plan.Stepwise == 0 || r.epochs || len(r.batches) <= group {
		return false
	}
	var steps []time.Duration
	for last := len(r.batches) - 1; last >= group && len(steps) < leastSteps; last -= group {
		s := span(r.batches, last-group, last)
		steps = append(steps, s.duration-s.wait)
	}
	return slices.Sorted(slices.Values(steps))[(len(steps)-1)/2] >= SlowStep
}

// steps measures from one arrival to another, so that the first batch begins a whole cycle. It returns nil if there is
// too little.
func (r *Recorder) steps() (found *Steps, first, last int) {
	batches, bursts := r.batches, r.burstPattern()
	group, block := max(1, bursts.step), bursts.block()
	bursts.distrustStart = false
	if slow, _ := lastSlowStep(batches, bursts); slow >= 0 {
		first, _ = endOfStartUp(batches, bursts)
		first++
	}
	if len(batches)-1-first < group {
		return nil, 0, 0
	}
	// series gives the seconds for a sample in each stretch of that many batches after first.
	series := func(length int, seconds func(i int) time.Duration) (values []float64) {
		for last = first; last+length < len(batches); last += length {
			var sum time.Duration
			for i := last + 1; i <= last+length; i++ {
				sum += seconds(i)
			}
			values = append(values, sum.Seconds()*float64(len(batches))/float64(max(1, r.samples)*length))
		}
		return values
	}
	steps := series(group, func(i int) time.Duration { return stepOf(batches, i) })
	s := Steps{
		Count: len(steps), Step: stats.MeanOfSeries(steps), Cycles: (len(batches) - 1 - first) / block,
		BatchSamples: float64(r.samples) / float64(len(batches)),
	}
	length := block
	if s.Cycles == 0 {
		length = group
	}
	s.Loading = stats.MeanOfSeries(series(length, func(i int) time.Duration { return batches[i].Wait }))
	if s.Overlapped = bursts.queue > 0 && s.SteadyWaitShare() > starvedShare; s.Overlapped {
		s.Loading = stats.MeanOfSeries(series(length, func(i int) time.Duration {
			return stepOf(batches, i-1) + batches[i].Wait
		}))
	}
	s.Loading, s.Step = withSpread(s.Loading, betweenLoads), withSpread(s.Step, betweenSteps)
	if epoch := r.epochSamples(); epoch > 0 && bursts.queue > 0 {
		cycle, wait := s.Time().Mean*s.BatchSamples, batches[0].Wait.Seconds()
		if !r.loader.RestartsWorkers { // they only have to load a batch, for which a round is enough
			wait = min(wait, float64(bursts.round)*cycle)
		}
		s.Restart = max(0, wait-float64(bursts.round)*(cycle-s.Step.Mean*s.BatchSamples)) / float64(epoch)
	}
	return &s, first, last
}

func withSpread(e stats.Estimate, share float64) stats.Estimate {
	const freedom = 20
	return stats.Sum(e, stats.Estimate{Variance: share * e.Mean * share * e.Mean, Freedom: freedom})
}

// isSurelyFed reports whether the workers' first round came so quickly that the next will be in time.
func (r *Recorder) isSurelyFed(s *Steps) bool {
	fedFor := float64(r.burstPattern().round) * s.Step.Mean * s.BatchSamples
	return s.SteadyWaitShare() < FedShare && ampleLead*r.batches[0].Wait.Seconds() < fedFor
}

// judgeSteps decides on a stepwise probe.
func (r *Recorder) judgeSteps() verdict {
	s, _, _ := r.steps()
	elapsed := r.batches[len(r.batches)-1].End - r.batches[0].End
	switch {
	case s == nil || elapsed < min(leastStepwise, r.plan.Stepwise):
	case s.Cycles == 0:
		if elapsed >= fedGlance && r.isSurelyFed(s) {
			return enough
		}
	case elapsed >= r.plan.Stepwise && (s.Cycles > 1 || s.Count >= leastSteps):
		return enough
	case r.plan.EndsIfFed && elapsed >= longCycle*time.Duration(s.Cycles):
		return enough
	case s.Count >= leastSteps && (s.Cycles > 1 || !s.Overlapped):
		if interval := s.Time().Interval(); interval.High < (1+stepwiseMargin)*interval.Center ||
			r.plan.EndsIfFed && s.Loading.Interval().High < FedShare*s.Step.Mean && elapsed >= r.plan.Stepwise/2 {
			return enough
		}
	}
	return goOn
}

// takeSteps replaces the figures from whole rounds, of which a probe of slow steps has too few.
func (r *Recorder) takeSteps(m *Measurement) {
	s, first, last := r.steps()
	if s == nil || s.Cycles == 0 && !r.isSurelyFed(s) { // the steps have lived on the workers' first batches
		return
	}
	each := s.Time()
	m.Steps, m.Rate, m.RelativeError, m.Blocks = s, 1/each.Mean, math.Sqrt(each.Variance)/each.Mean, s.Count
	m.WaitShare, m.WindowSeconds = max(0, 1-s.Step.Mean/each.Mean), span(r.batches, first, last).duration.Seconds()
	m.StartShare = s.Restart / each.Mean
	m.HandoverShare = min(m.HandoverShare, max(0, m.WaitShare-m.StartShare))
	m.SteadyFrom, m.SteadyTo, m.FillingRate, m.OneRound = first+1, last+1, 0, false
	m.CutShort = false
	m.Warnings = slices.DeleteFunc(m.Warnings, func(w Warning) bool { return w.Code == NotSteady })
}

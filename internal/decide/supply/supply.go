// Package supply models a training loop and its loader as a closed queueing network.
//
// Each sample passes three stations: the loop, which steps and receives; the workers, which load; and the cores, which
// both share. The slowest station sets the period, and the start of each pass adds a stall to it. The model says how
// many workers and how deep a queue a job needs, whether its step is fed, and what its bottleneck is.
package supply

import (
	"cmp"
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/probe"
)

const (
	// margin is the supply over the demand that evens out the batches' times.
	margin = 1.15
	// FullCores is the share of the cores from which they are the bottleneck.
	FullCores = 0.8
	// BusyStep is the share of the time from which the step is.
	BusyStep = 0.9
	// Indifference is the share of the rate that is given up for a smaller footprint.
	Indifference = 0.02
)

// A Queue is the settings that the model knows.
type Queue struct {
	Workers, Prefetch int
	// Persistent says that the workers last from one pass to the next.
	Persistent bool
}

// An Observation is a stretch of a job under one Queue. Its times are seconds for a sample.
type Observation struct {
	Queue
	// Period is all the time but the waits for the loop's other loaders. Step is the part in which the loop or its
	// device works. Of the rest, Receiving goes to ready batches, and Starting to the first batch of each pass.
	Period, Step, Receiving, Starting float64
	// Load is what one worker takes, or 0 if that was not measured. MostLoad, if set, bounds it.
	Load, MostLoad float64
	// CPU is that of the loop and its workers, or 0 if that was not measured.
	CPU float64
	// Error is the relative standard error of Period.
	Error float64
}

// Starved is the share of the time in which the step waits for a batch that is being loaded, within a pass.
func (o Observation) Starved() float64 { return max(0, 1-(o.Step+o.Receiving+o.Starting)/o.Period) }

// IsFed reports whether the workers keep up with the loop.
func (o Observation) IsFed() bool { return o.Starved() < probe.FedShare }

// Lost is the share of the time that other settings may save. Ready batches take some time under any of them, so
// receiving counts only where an end to it would pay for a knob.
func (o Observation) Lost() float64 {
	if receiving := o.Receiving / o.Period; receiving < 1-1/abtest.KnobGain {
		return max(0, 1-o.Step/o.Period-receiving)
	}
	return 1 - o.Step/o.Period
}

// A Station is what can be a bottleneck.
type Station int

// The stations.
const (
	Step Station = iota
	Cores
	Workers
)

// Bottleneck returns the station that is busy nearly all the time.
func (o Observation) Bottleneck(cores float64) Station {
	switch {
	case o.Step > BusyStep*o.Period:
		return Step
	case o.CPU > FullCores*cores*o.Period:
		return Cores
	}
	return Workers
}

// A Model predicts the period under any Queue.
type Model struct {
	Stragglers Stragglers

	cores float64
	// fastest is the observation from which the step's time and the CPU time are taken.
	fastest Observation
	// receiving is the least that was seen with workers. alone is the load without any, or 0 if it is not known.
	receiving, alone float64
	// starting holds the stall of fresh workers and of persistent ones.
	starting map[bool]float64
	loads    loadCurve
}

// Fit takes one observation or more, and the cores that the job may use.
func Fit(observations []Observation, cores float64) *Model {
	m := &Model{cores: cores, starting: map[bool]float64{}}
	m.fastest = slices.MinFunc(observations, func(a, b Observation) int { return cmp.Compare(a.Period, b.Period) })
	if m.fastest.Workers == 0 { // the threads that spin while the loop loads will not slow a worker
		m.fastest.CPU = min(m.fastest.CPU, m.fastest.Period)
	}
	var fed []Observation
	for _, o := range observations {
		switch {
		case o.Workers == 0:
			m.alone = cmp.Or(o.Load, o.Period-o.Step)
			continue
		case o.Load > 0:
			m.loads.add(o.Workers, o.Load, o.Error)
		case o.IsFed():
			fed = append(fed, o)
		default: // workers that are waited for are never idle
			m.loads.add(o.Workers, float64(o.Workers)*(o.Period-o.Starting), o.Error)
		}
		m.receiving = min(cmp.Or(m.receiving, o.Receiving), o.Receiving)
		m.starting[o.Persistent] = min(cmp.Or(m.starting[o.Persistent], o.Starting), o.Starting)
	}
	m.starting[false] = max(m.starting[false], m.starting[true])
	if m.alone > 0 && !m.loads.has(1) {
		m.loads.add(1, m.alone, 0)
	}
	m.loads.discountNoise()
	if m.alone == 0 && len(m.loads) > 0 {
		m.alone = m.load(1)
	}
	for _, o := range fed { // they only show how slow a worker is not
		most := min(float64(o.Workers)*m.loop()/margin, cmp.Or(o.MostLoad, math.Inf(1)))
		if len(m.loads) == 0 || m.load(o.Workers) > most {
			m.loads.add(o.Workers, most, 0)
		}
	}
	return m
}

// WithoutStep returns the model for a step that takes no time.
func (m Model) WithoutStep() *Model {
	m.fastest.Step = 0
	return &m
}

func (m *Model) loop() float64 { return m.fastest.Step + m.receiving }

func (m *Model) load(workers int) float64 {
	load := m.loads.at(float64(workers))
	if o := m.fastest; workers < o.Workers && workers < int(m.loads[0].workers) && o.Bottleneck(m.cores) == Cores {
		// Workers that have waited for a core are quicker when they are fewer.
		load = min(load, max(o.CPU, m.loads[0].load*float64(workers)/m.loads[0].workers))
	}
	return load
}

// Period returns the seconds for a sample. Where the observations leave that open it errs towards the quick side,
// so that the Queue gets its try.
func (m *Model) Period(q Queue) float64 {
	if q.Workers == 0 {
		period := m.fastest.Step + m.alone
		return period * m.Stragglers.Slowdown(q, 0, 1/max(period, math.SmallestNonzeroFloat32))
	}
	loading := m.load(q.Workers) / float64(q.Workers)
	period := max(m.loop(), loading, m.fastest.CPU/m.cores)
	if margin*loading > (1+1e-9)*m.loop() {
		period = max(period, (1+probe.FedShare)*m.loop())
	}
	return period*m.Stragglers.Slowdown(q, 0, 1/period) + m.starting[q.Persistent]
}

// Best returns the smallest of the queues that are about as fast as any. Among equals it is the first.
func (m *Model) Best(queues []Queue) Queue {
	periods := make([]float64, len(queues))
	for i, q := range queues {
		periods[i] = m.Period(q)
	}
	var enough []Queue
	longest := slices.Min(periods) / (1 - Indifference)
	for i, q := range queues {
		if periods[i] <= longest {
			enough = append(enough, q)
		}
	}
	return slices.MinFunc(enough, func(a, b Queue) int { return cmp.Compare(a.Footprint(), b.Footprint()) })
}

// IsWorthTrying reports whether one Queue should be clearly faster than another, or as fast and clearly smaller.
func (m *Model) IsWorthTrying(q, present Queue) bool {
	gain := m.Period(present) / m.Period(q)
	return gain > 1+Indifference || gain > 1-Indifference && q.IsClearlySmaller(present)
}

var workerCost, prefetchCost = probe.TraitsOf(probe.Workers).Cost, probe.TraitsOf(probe.Prefetch).Cost

// Footprint orders queues by the CPU and memory that they hold, on a log scale.
func (q Queue) Footprint() float64 {
	if q.Workers == 0 {
		return 0
	}
	return workerCost(q.Workers) + prefetchCost(q.Prefetch)
}

// ClearlySmaller is the difference of two footprints that is worth a change.
const ClearlySmaller = 0.25

// IsClearlySmaller compares the footprints.
func (q Queue) IsClearlySmaller(other Queue) bool {
	return q.Footprint() < other.Footprint()-ClearlySmaller
}

// MostWorkers bounds the next count, given the most that have run, so that no try swamps the machine unannounced.
func MostWorkers(tried int, cores float64) int {
	const leastLeap, growth = 16, 4
	return max(leastLeap, int(2*cores), growth*tried)
}

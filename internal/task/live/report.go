// Package live is the tuner of `run --live`. One runs beside the job on each node, hears from each
// loader of each rank, and tells it which workers to have.
package live

import (
	"cmp"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// Settings are the knobs that can move while a job runs. With no workers, Prefetch is 2.
type Settings struct {
	Workers  int   `json:"workers"`
	Prefetch int   `json:"prefetch"`
	Added    Added `json:"added"`
}

const usualPrefetch = 2

func settingsOf(workers, prefetch int) Settings { return Settings{}.with(workers, prefetch) }

// with keeps the added knobs that still do something.
func (s Settings) with(workers, prefetch int) Settings {
	if workers == 0 {
		return Settings{0, usualPrefetch, Added{FetchThreads: s.Added.FetchThreads}}
	}
	return Settings{workers, prefetch, s.Added}
}

func (s Settings) config() probe.Config {
	config := s.Added.config()
	config[probe.Workers], config[probe.Prefetch] = s.Workers, s.Prefetch
	return config
}

func (s Settings) String() string { return s.config().String() }

// A Report sums up some batches of one loader. Its times are in seconds.
type Report struct {
	Settings Settings `json:"settings"`
	// Steady says that they are whole rounds of the workers, and past their start.
	Steady  bool `json:"steady"`
	Batches int  `json:"batches"`
	Samples int  `json:"samples"`
	// Validated counts the samples that feedtune's workers have delivered.
	Validated int `json:"validated"`
	// Caveat says why the settings would not be safe without validation, or is "".
	Caveat  string  `json:"caveat"`
	Seconds float64 `json:"seconds"`
	// Of Seconds the loop spent Wait in the loader. LongWait leaves out what it takes to hand a ready batch over.
	Wait     float64 `json:"wait"`
	LongWait float64 `json:"long_wait"`
	// Load is the time that it took to load them all, and TypicalLoad the median for one.
	Load        float64 `json:"load"`
	TypicalLoad float64 `json:"typical_load"`
	// CPU is that of the rank and its workers. The workers spent these parts of it in threads of their own, and in the kernel.
	CPU       float64 `json:"cpu"`
	PoolCPU   float64 `json:"pool_cpu"`
	KernelCPU float64 `json:"kernel_cpu"`
}

func (r *Report) add(next Report) {
	r.Caveat = cmp.Or(r.Caveat, next.Caveat)
	r.Settings, r.Batches, r.Samples, r.Seconds = next.Settings, r.Batches+next.Batches, r.Samples+next.Samples, r.Seconds+next.Seconds
	r.Wait, r.LongWait, r.Load, r.CPU = r.Wait+next.Wait, r.LongWait+next.LongWait, r.Load+next.Load, r.CPU+next.CPU
	r.PoolCPU, r.KernelCPU, r.Validated = r.PoolCPU+next.PoolCPU, r.KernelCPU+next.KernelCPU, r.Validated+next.Validated
}

const instant = 1e-6

func (r Report) rate() float64 { return float64(r.Samples) / max(r.Seconds, instant) }

func (r Report) perBatch(total float64) float64 { return total / float64(max(1, r.Batches)) }

// step is the loop's own time for a batch. It includes any wait for other ranks, which is no starving.
func (r Report) step() float64 { return max(instant, r.perBatch(r.Seconds-r.Wait)) }

// supply is the batches a second that the loader could deliver.
func (r Report) supply() float64 {
	return float64(max(1, r.Settings.Workers)) / max(instant, r.perBatch(r.Load))
}

func (r Report) areWorkersBusy() bool {
	return r.Settings.Workers == 0 || r.Load > 0.8*float64(r.Settings.Workers)*r.Seconds
}

func (r Report) waitShare() float64 { return r.Wait / max(r.Seconds, instant) }

// starvedShare is the part of the time in which the loop waited for a batch that was not ready.
func (r Report) starvedShare() float64 {
	if r.areWorkersBusy() {
		return r.waitShare()
	}
	return r.LongWait / max(r.Seconds, instant)
}

// A window holds the latest steady reports under one setting.
type window []Report

const keptSeconds, keptReports = 30, 12

func (w window) with(r Report) window {
	w = append(w, r)
	if kept, ok := w.latest(keptSeconds, keptReports); ok {
		return kept
	}
	return w
}

// latest returns the shortest end that has that many seconds and reports, or false with all of it.
func (w window) latest(seconds float64, reports int) (window, bool) {
	for i, r := range slices.Backward(w) {
		if seconds -= r.Seconds; seconds <= 0 && len(w)-i >= reports {
			return w[i:], true
		}
	}
	return w, false
}

func (w window) median(of func(Report) float64) float64 {
	values := make([]float64, len(w))
	for i, r := range w {
		values[i] = of(r)
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// pauseFactor is by how much a report's steps must be longer than most, to hold a validation or a checkpoint.
const pauseFactor = 5

// sum leaves out such pauses. The window must not be empty.
func (w window) sum() (total Report) {
	usual := w.median(Report.step)
	for _, r := range w {
		if r.step() > pauseFactor*usual && r.Seconds-r.Wait > 1 {
			r.Seconds = r.Wait + usual*float64(r.Batches)
		}
		total.add(r)
	}
	return total
}

// typicalNeed is the workers that would feed the step if no batch were a straggler.
func (w window) typicalNeed() float64 {
	return w.median(func(r Report) float64 { return r.TypicalLoad }) / w.sum().step()
}

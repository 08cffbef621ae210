package online

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// Settings are the knobs that can move while a job runs. With no workers, Prefetch is 2.
type Settings struct {
	Workers  int   `json:"workers"`
	Prefetch int   `json:"prefetch"`
	Added    Added `json:"added"`
}

const usualPrefetch = 2

// SettingsOf returns those without added knobs.
func SettingsOf(workers, prefetch int) Settings { return Settings{}.with(workers, prefetch) }

// with keeps the added knobs that still do something.
func (s Settings) with(workers, prefetch int) Settings {
	if workers == 0 {
		return Settings{0, usualPrefetch, Added{FetchThreads: s.Added.FetchThreads}}
	}
	return Settings{workers, prefetch, s.Added}
}

func (s Settings) queue() supply.Queue {
	return supply.Queue{Workers: s.Workers, Prefetch: s.Prefetch, Persistent: s.Added.Persistent}
}

func (s Settings) keepsKnobsOf(other Settings) bool { return s.Added == other.with(s.Workers, 0).Added }

func (s Settings) holdsMoreThan(other Settings) bool {
	return s.Workers > other.Workers || s.Workers*s.Prefetch > other.Workers*other.Prefetch
}

// Config returns them as a study has them.
func (s Settings) Config() probe.Config {
	config := s.Added.Config()
	config[probe.Workers], config[probe.Prefetch] = s.Workers, s.Prefetch
	return config
}

func (s Settings) String() string { return s.Config().String() }

// A Report sums up some batches of one loader. Its times are in seconds.
type Report struct {
	Settings Settings `json:"settings"`
	// Steady says that they are whole rounds of the workers past their start, or whole short passes.
	Steady  bool `json:"steady"`
	Batches int  `json:"batches"`
	Samples int  `json:"samples"`
	// Validated counts the samples that feedtune's workers have delivered.
	Validated int `json:"validated"`
	// Caveat says why the settings would not be safe without validation, or is "".
	Caveat  string  `json:"caveat"`
	Seconds float64 `json:"seconds"`
	// Of Seconds the loop spent Wait in this loader, and Others in its other ones. A device that had work meanwhile did
	// not wait. Starting is the part of Wait in which passes began and ended, and LongWait that in which batches were
	// loading.
	Wait     float64 `json:"wait"`
	Others   float64 `json:"others"`
	Starting float64 `json:"starting"`
	LongWait float64 `json:"long_wait"`
	// PassBatches is the length of the latest whole pass, or 0.
	PassBatches int `json:"pass_batches"`
	// PassNumber counts the passes from 1. Uncached says why the cache does not have whole samples, or is "".
	PassNumber int    `json:"pass_number"`
	Uncached   string `json:"uncached"`
	// Load is the time that it took to load them all, TypicalLoad the median for one, and LongestLoad the most.
	LongestLoad float64 `json:"longest_load"`
	Load        float64 `json:"load"`
	TypicalLoad float64 `json:"typical_load"`
	// CPU is that of the rank and its workers. The workers spent these parts of it in threads of their own, and in the
	// kernel.
	CPU       float64 `json:"cpu"`
	PoolCPU   float64 `json:"pool_cpu"`
	KernelCPU float64 `json:"kernel_cpu"`
	// CacheSaved is how much longer Load would have been without the cache, and CacheStored the part of Load that
	// has filled it. It holds CacheBytes on this node.
	CacheSaved  float64 `json:"cache_saved"`
	CacheStored float64 `json:"cache_stored"`
	CacheBytes  int64   `json:"cache_bytes"`
	// ReadAheadFiles is the fetcher's depth, or 0. What it has spared is a part of CacheSaved.
	ReadAheadFiles int `json:"read_ahead_files"`
}

func (r *Report) add(next Report) {
	r.Caveat = cmp.Or(r.Caveat, next.Caveat)
	r.Settings, r.Batches, r.Samples, r.Seconds =
		next.Settings, r.Batches+next.Batches, r.Samples+next.Samples, r.Seconds+next.Seconds
	r.Wait, r.LongWait, r.Load, r.CPU = r.Wait+next.Wait, r.LongWait+next.LongWait, r.Load+next.Load, r.CPU+next.CPU
	r.Others, r.Starting = r.Others+next.Others, r.Starting+next.Starting
	r.CacheStored, r.ReadAheadFiles = r.CacheStored+next.CacheStored, cmp.Or(next.ReadAheadFiles, r.ReadAheadFiles)
	r.CacheSaved, r.CacheBytes = r.CacheSaved+next.CacheSaved, max(r.CacheBytes, next.CacheBytes)
	r.PoolCPU, r.KernelCPU, r.Validated = r.PoolCPU+next.PoolCPU, r.KernelCPU+next.KernelCPU, r.Validated+next.Validated
}

const instant = 1e-6

func (r Report) rate() float64 { return float64(r.Samples) / max(r.Seconds, instant) }

func (r Report) perBatch(total float64) float64 { return total / float64(max(1, r.Batches)) }

// step is the loop's own time for a batch. It includes any wait for other ranks, which is no starving.
func (r Report) step() float64 { return max(instant, r.perBatch(r.Seconds-r.Wait-r.Others)) }

// period is the time for a batch, if the loop's other loaders kept it waiting no more.
func (r Report) period() float64 { return max(instant, r.perBatch(r.Seconds-r.Others)) }

// loadSpread is the assumed spread of the log of a batch's time.
const loadSpread = 0.2

// observation takes a batch for the sample.
func (r Report) observation() supply.Observation {
	o := supply.Observation{
		Queue: r.Settings.queue(), Period: r.period(), Step: r.step(), Starting: r.perBatch(r.Starting),
		Load: max(instant, r.perBatch(r.Load)), CPU: r.perBatch(r.CPU),
		Error: loadSpread / math.Sqrt(float64(max(1, r.Batches))),
	}
	if !r.areWorkersBusy() { // busy ones also send, which is part of the wait for them
		o.Receiving = max(0, r.perBatch(r.Wait-r.LongWait-r.Starting))
	}
	return o
}

func (r Report) areWorkersBusy() bool {
	return r.Settings.Workers == 0 || r.Load > supply.FullCores*float64(r.Settings.Workers)*r.Seconds
}

func (r Report) usesCache() bool { return r.CacheSaved != 0 || r.CacheStored > 0 }

// hitsAsOftenAs reports whether the cache has served both alike, so that their rates can be compared.
func (r Report) hitsAsOftenAs(other Report) bool {
	filling := func(r Report) float64 { return r.CacheStored / max(instant, r.Load) }
	spared := func(r Report) float64 { return r.CacheSaved / max(instant, r.Load+r.CacheSaved) }
	return math.Abs(filling(r)-filling(other))+math.Abs(spared(r)-spared(other)) < 1-1/abtest.KnobGain
}

func (r Report) waitShare() float64 { return r.Wait / max(r.Seconds, instant) }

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
	return stats.Median(values)
}

// pauseFactor is by how much a report's steps must be longer than most, to hold a validation or a checkpoint.
const pauseFactor = 5

// sum leaves out such pauses. The window must not be empty.
func (w window) sum() (total Report) {
	usual := w.median(Report.step)
	for _, r := range w {
		if r.step() > pauseFactor*usual && r.Seconds-r.Wait > 1 {
			r.Seconds, r.Others = r.Wait+usual*float64(r.Batches), 0
		}
		total.add(r)
	}
	total.TypicalLoad = w.typicalLoad()
	return total
}

// arm takes its error from a few stretches of the window, or from the spread of loads if there is only one.
func (w window) arm() abtest.Arm {
	const stretches = 8
	var periods []float64
	for stretch := range slices.Chunk(w, (len(w)+stretches-1)/stretches) {
		periods = append(periods, stretch.sum().period())
	}
	total := w.sum()
	floats.Scale(total.period()/stat.Mean(periods, nil), periods)
	return abtest.OfSeries(periods).WithLeastError(total.observation().Error * total.waitShare())
}

func (w window) typicalLoad() float64 {
	return max(instant, w.median(func(r Report) float64 { return r.TypicalLoad }))
}

// typicalNeed is the workers that would feed the step if no batch were a straggler.
func (w window) typicalNeed() float64 {
	return w.typicalLoad() / w.sum().step()
}

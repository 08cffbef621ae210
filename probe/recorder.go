package probe

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/host"
)

// maxBatches ends a probe of a very fast loader before it fills the memory.
const maxBatches = 1 << 20

// From manyBatches on, garbage is collected by hand, or the heap would grow to twice their size.
const manyBatches = maxBatches / 16

// A Recorder takes an Objective's reports during one probe, from one goroutine.
type Recorder struct {
	ctx    context.Context
	plan   Plan
	config Config
	now    func() time.Duration
	start  time.Duration

	loader       Loader
	batches      []Batch
	samples      int
	epochs       bool
	warnings     []Warning
	meter        *host.Meter
	usage        host.Usage
	traffic      trafficLog
	profile      *Profile
	fingerprints Fingerprints
	comparison   *Comparison
	nodeWaits    map[string]float64
	elsewhere    host.Resources
	gpuMemory    host.Use
	symptoms     Symptoms
	cacheUse     CacheUse
	restart      time.Duration

	sampler resourceSampler
	payload *Payload
	// last is the latest reading that the Objective waited for.
	last, withFullQueues host.Resources

	// lastSilence is how long a batch had been awaited when the watchdog ran out of time.
	lastSilence    time.Duration
	result, supply float64
	nextCheck      time.Duration
	verdict        verdict
	// isWholeJob says that the batches are all that the job has, and too few for a steady window.
	isWholeJob, isOutOfRestarts bool
	// The watchdog reads these. They hold a time since start, or -1.
	readyAt, firstHeard, lastHeard, giveUpAt atomic.Int64
	longestGap                               atomic.Int64
}

func newRecorder(ctx context.Context, config Config, plan Plan, now func() time.Duration) *Recorder {
	r := &Recorder{
		ctx: ctx, plan: plan, config: config, now: now, start: now(),
		sampler: resourceSampler{maxMemory: plan.MaxMemory},
	}
	r.readyAt.Store(-1)
	r.firstHeard.Store(-1)
	r.lastHeard.Store(-1)
	r.giveUpAt.Store(-1)
	return r
}

func (r *Recorder) elapsed() time.Duration { return r.now() - r.start }

// Loader reports what is known about the loader. Call it before the first batch.
func (r *Recorder) Loader(loader Loader) {
	r.loader = loader
	r.readyAt.Store(int64(r.elapsed() + loader.WorkerImports))
	if r.plan.GiveUp > 0 {
		r.giveUpAt.Store(int64(r.elapsed() + r.plan.GiveUp + loader.WorkerImports))
	}
}

// Watch has a process and its descendants measured: their CPU time and disk reads
// from the first batch to the last, and the peak of their resources.
func (r *Recorder) Watch(pid int) {
	r.meter = host.NewMeter(pid)
	r.sampler.watch(pid)
}

// Started reports how long a new process took, for an Objective that keeps one where it can.
func (r *Recorder) Started(took time.Duration) { r.restart += took }

// Usage reports the use of the machine, for an Objective with no process to Watch.
func (r *Recorder) Usage(usage host.Usage) { r.usage = usage }

// Fingerprints reports on the first samples.
func (r *Recorder) Fingerprints(fingerprints Fingerprints) { r.fingerprints = fingerprints }

// Nodes reports, for a job on several, the share of the time that each waited for data, and the highest use on those
// that are not watched.
func (r *Recorder) Nodes(waits map[string]float64, elsewhere host.Resources) {
	r.nodeWaits, r.elsewhere = waits, elsewhere
}

// GPUMemory reports what the job's tensors took of a device. The fullest replaces the
// driver's figure, which counts what the allocator only keeps for later.
func (r *Recorder) GPUMemory(use host.Use) {
	if use.Share() > r.gpuMemory.Share() {
		r.gpuMemory = use
	}
}

// Supply reports the samples a second that the loader's source has delivered. No rate
// within the first epoch is above it: anything faster only drains what was read ahead.
func (r *Recorder) Supply(samplesPerSecond float64) { r.supply = samplesPerSecond }

// Warn attaches a warning to the measurement.
func (r *Recorder) Warn(warning Warning) {
	if warning.Message = redact.Text(warning.Message); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// Batch reports one batch, and returns whether the probe wants more.
func (r *Recorder) Batch(batch Batch) bool {
	if r.verdict != goOn {
		return false
	}
	heard := int64(r.elapsed())
	r.lastHeard.Store(heard)
	if len(r.batches) == 0 {
		r.firstHeard.Store(heard)
		if r.meter != nil {
			r.meter.Start()
		}
	}
	gap := batch.End
	if n := len(r.batches); n > 0 {
		gap -= r.batches[n-1].End
	}
	r.longestGap.Store(max(r.longestGap.Load(), int64(gap)))
	if r.plan.Soak > 0 {
		r.gatherForSoak(batch)
	} else {
		r.append(batch)
	}
	r.samples += batch.Samples
	r.epochs = r.epochs || batch.NewEpoch
	r.verdict = r.decide(batch)
	if r.verdict != goOn && r.meter != nil {
		r.usage = r.meter.Stop()
		r.sampleResources(r.ctx)
	}
	return r.verdict == goOn
}

// append takes the room for a very fast loader at once, since growing by steps would need it twice.
func (r *Recorder) append(batch Batch) {
	if len(r.batches) == manyBatches {
		debug.FreeOSMemory() // those of the last probe
		r.batches = slices.Grow(r.batches, maxBatches-len(r.batches))
	}
	r.batches = append(r.batches, batch)
}

// Result reports the rate of a whole run, for an Objective that sees no batches.
func (r *Recorder) Result(samplesPerSecond float64) {
	r.result, r.verdict = samplesPerSecond, enough
	r.firstHeard.Store(int64(r.elapsed()))
}

// Paused says that the job is alive, and busy with something that is not
// measured. The time since the last report then counts as no silence.
func (r *Recorder) Paused() {
	now := int64(r.elapsed())
	if last := r.lastHeard.Swap(now); r.giveUpAt.Load() >= 0 {
		r.giveUpAt.Add(now - max(0, last))
	}
}

// JobEnded says that the job has come to its end, and with isWhole that the probe has had all of it. It reports
// whether the probe ends too: if it has a rate, or no time for a restart.
func (r *Recorder) JobEnded(isWhole bool, restart time.Duration) bool {
	if len(r.batches) > 0 {
		w, isSteady := steadyWindow(r.batches, r.burstPattern())
		if r.isWholeJob = isWhole && !isSteady; isWhole ||
			isSteady && !w.backlogLeft && w.duration >= r.plan.MinWindow/3 {
			r.verdict = enough
			return true
		}
	}
	r.isOutOfRestarts = !isWhole && r.TimeLeft() < restart+r.plan.MinWindow
	return isWhole || r.isOutOfRestarts
}

// Restart forgets the batches so far, because the job ended and is started again.
func (r *Recorder) Restart() {
	r.batches, r.samples, r.epochs, r.nextCheck = nil, 0, false, 0
	r.readyAt.Store(-1)
	r.lastHeard.Store(-1)
	r.giveUpAt.Store(-1)
}

// TimeLeft returns the time until the plan's limit. An Objective on a virtual
// clock needs it, because no timer ends its context.
func (r *Recorder) TimeLeft() time.Duration {
	if r.isOutOfRequests() || r.isOutOfRestarts {
		return 0
	}
	from := time.Duration(0)
	if r.plan.LimitFromFirstBatch {
		from = time.Duration(r.firstHeard.Load())
	}
	end := time.Duration(math.MaxInt64)
	if r.plan.Limit > 0 && from >= 0 {
		end = from + r.plan.Limit
	}
	if giveUp := time.Duration(r.giveUpAt.Load()); giveUp >= 0 {
		end = min(end, giveUp)
	}
	return max(0, end-r.elapsed())
}

func (r *Recorder) decide(batch Batch) verdict {
	if len(r.batches) >= maxBatches || r.TimeLeft() == 0 {
		return enough
	}
	if r.plan.Soak > 0 {
		if batch.End-r.batches[0].End >= r.plan.Soak {
			return enough
		}
		return goOn
	}
	if r.isStepwise() {
		return r.judgeSteps()
	}
	bursts := r.burstPattern()
	atEdge := batch.NewEpoch || !r.epochs && (len(r.batches)%bursts.round == 0 || bursts.step > 1)
	elapsed := batch.End - r.batches[0].End
	if !atEdge || elapsed < r.nextCheck {
		return goOn
	}
	// Checks are spaced out, because each reads all the batches so far.
	r.nextCheck = elapsed + elapsed/20
	if len(r.batches) > manyBatches {
		defer runtime.GC()
	}
	plan := r.plan
	if plan.Settle > 0 && bursts.distrustStart && r.canSettle(bursts) {
		plan.Longest = max(plan.longest(), r.timeFor(bursts.queue+2*bursts.block())+plan.MaxWindow)
	}
	w, steady := steadyWindow(r.batches, bursts)
	if !steady {
		if len(r.batches) >= bursts.round+bursts.block() && elapsed >= plan.longest() {
			return enough
		}
		return goOn
	}
	toFill := 0
	if !r.epochs {
		// Go well past the point where the buffer is full, to see the pace after it.
		toFill = 2*r.loader.FillSamples - r.samples
	}
	return plan.judge(w, r.batches[0], batch, toFill)
}

// effective returns an integer knob as the library uses it.
func (r *Recorder) effective(knob string, fallback int) int {
	for _, config := range []Config{r.loader.Effective, r.config} {
		if n, ok := config[knob].(int); ok {
			return n
		}
	}
	return fallback
}

func (r *Recorder) burstPattern() burstPattern {
	workers := max(0, r.effective(Workers, 0))
	bursts := burstPattern{
		round: max(1, workers, r.loader.RoundBatches),
		step:  r.loader.StepBatches,
		queue: max(workers, min(workers, 1)*r.loader.RoundBatches) * max(1, r.effective(Prefetch, 2)),
	}
	if len(r.batches) > 0 {
		bursts.ahead = max(1, workers) * r.effective(ReadAhead, 0) / max(1, r.batches[0].Samples)
	}
	bursts.distrustStart = r.loader.Opaque || r.plan.Thorough && (r.plan.Settle == 0 || r.canSettle(bursts))
	return bursts
}

func (r *Recorder) canSettle(bursts burstPattern) bool {
	return r.timeFor(bursts.queue) <= r.plan.Settle
}

// timeFor returns how long the first n batches after the start took, or will take at the pace so far.
func (r *Recorder) timeFor(n int) time.Duration {
	seen := min(n, len(r.batches)-1)
	if seen <= 0 {
		return 0
	}
	return (r.batches[seen].End - r.batches[0].End) * time.Duration(n) / time.Duration(seen)
}

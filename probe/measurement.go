package probe

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/host"
)

// A Measurement is the result of one probe.
type Measurement struct {
	// Rate is samples over elapsed time, across whole rounds of the workers, after
	// start-up. It includes the restart of each epoch where the length is known.
	Rate float64 `json:"samples_per_second"`
	// RelativeError is the standard error of log(Rate) within this probe. It does
	// not cover what differs from one probe to the next.
	RelativeError float64 `json:"relative_error"`
	// Blocks is the number of stretches from which RelativeError was estimated.
	Blocks int `json:"blocks"`
	// OneRound says that the window is a single round of the workers, which cannot show how rounds differ.
	OneRound bool `json:"one_round,omitempty"`
	// FillingRate is the rate of a slower phase before the steady one, if any.
	FillingRate float64 `json:"filling_samples_per_second,omitempty"`

	FactorySeconds    float64 `json:"factory_seconds,omitempty"`
	RestartSeconds    float64 `json:"restart_seconds,omitempty"`
	FirstBatchSeconds float64 `json:"first_batch_seconds"`
	WindowSeconds     float64 `json:"window_seconds"`
	// LongestStallSeconds is the longest wait for a batch after the first.
	LongestStallSeconds float64    `json:"longest_stall_seconds,omitempty"`
	Stragglers          Stragglers `json:"stragglers,omitzero"`
	// WaitShare is the part of the window in which the consumer was blocked.
	WaitShare float64 `json:"wait_share"`
	// HandoverShare is the part of WaitShare that even a batch which lies ready takes to come from its worker.
	HandoverShare float64 `json:"handover_share,omitempty"`
	// StartShare is the part of WaitShare that goes to the start of each epoch.
	StartShare   float64 `json:"start_share,omitempty"`
	BatchSamples float64 `json:"batch_samples,omitempty"`
	EpochSamples int     `json:"epoch_samples,omitempty"`
	// StepSamples is the size of an optimizer step, where it takes several batches.
	StepSamples int `json:"step_samples,omitempty"`
	// BatchTensors is how many tensors of a batch came from a worker, each in shared memory of its own.
	BatchTensors int      `json:"batch_tensors,omitempty"`
	Symptoms     Symptoms `json:"signs,omitzero"`
	CacheUse     CacheUse `json:"cache_use,omitzero"`
	// Steps is set for a probe of slow steps.
	Steps *Steps `json:"steps,omitempty"`
	// NodeWaits holds the share of the time that each node waited for data, in a job on several.
	NodeWaits map[string]float64 `json:"node_waits,omitempty"`
	host.Usage
	Traffic      Traffic      `json:"traffic,omitzero"`
	Soak         *Soak        `json:"soak,omitempty"`
	Shards       int          `json:"shards,omitempty"`
	Fingerprints Fingerprints `json:"fingerprints,omitzero"`
	Profile      *Profile     `json:"-"`
	Comparison   *Comparison  `json:"-"`
	// OutOfRequests says that the plan's MaxRequests ended the probe.
	OutOfRequests bool `json:"out_of_requests,omitempty"`

	// CutShort says that the time limit came before a steady window, so that Rate is rough.
	CutShort bool `json:"cut_short,omitempty"`
	// Effective holds the knobs that the library overruled, with the values it used.
	Effective Config    `json:"effective,omitempty"`
	Warnings  []Warning `json:"warnings,omitempty"`

	// Pruned says that the probe ended early, because it was clearly below the plan's floor.
	Pruned bool `json:"-"`
	// StartUp is the time to the first batch, with the factory and any start of a process.
	StartUp time.Duration `json:"-"`
	// Batches holds the raw events. Rate is from Batches[SteadyFrom:SteadyTo].
	Batches              []Batch `json:"-"`
	SteadyFrom, SteadyTo int     `json:"-"`
}

// fillingDoubt is how far a rate may be off while deep queues fill.
const fillingDoubt = 0.15

func (r *Recorder) measurement() Measurement {
	took := time.Duration(r.firstHeard.Load())
	m := Measurement{
		Rate: r.result, FirstBatchSeconds: took.Seconds(), StartUp: took, WaitShare: 1, Warnings: r.warnings,
	}
	if r.result == 0 {
		m = r.measureBatches()
	}
	if r.isStepwise() && r.lastSilence.Seconds() < m.WindowSeconds {
		r.takeSteps(&m)
	}
	if queued := r.queueLength(); r.payload != nil && queued > 0 && r.last.Memory.Used == 0 { // it was cut short
		if seen, _ := r.sampler.results(host.Resources{}); seen.Memory.Used > 0 {
			r.withFullQueues = r.addQueues(seen, queued, true)
		}
	}
	if r.payload != nil {
		m.BatchTensors = int(r.payload.SharedParts)
	}
	if m.RestartSeconds = r.restart.Seconds(); len(r.loader.Offers) > 0 && len(r.batches) > 0 {
		m.Symptoms = r.symptoms
		m.Symptoms.Offers = r.loader.Offers
		m.Symptoms.ReceivingShare *= m.WaitShare
	}
	var history []reading
	m.Resources, history = r.sampler.results(r.withFullQueues.Peak(r.usage.Resources))
	m.Resources, m.NodeWaits = m.Resources.Fullest(r.elsewhere), r.nodeWaits
	m.Resources.GPUMemory = cmp.Or(r.gpuMemory, m.Resources.GPUMemory)
	m.Traffic, m.OutOfRequests, m.Shards, m.Fingerprints =
		r.traffic.sum(), r.isOutOfRequests(), r.loader.Shards, r.fingerprints
	m.Comparison, m.CacheUse = r.comparison, r.cacheUse
	if m.Profile = r.profile; r.plan.Soak > 0 && len(r.batches) > 1 {
		m.Soak = soakOf(r.batches, r.burstPattern().round, history)
	}
	return m
}

func (r *Recorder) measureBatches() Measurement {
	w, steady := steadyWindow(r.batches, r.burstPattern())
	if w.samples == 0 {
		w = roughWindow(r.batches, burstPattern{round: len(r.batches)})
	}
	if r.isWholeJob { // it pays for its start once, as the real job does
		w, steady = measureBlocks(r.batches, []int{-1, len(r.batches) - 1}, 1), true
		w.wholeEpochs = true
	}
	if r.verdict == goOn && r.lastSilence > w.duration { // the batches may only have been a buffer that drained
		w.duration, w.wait = w.duration+r.lastSilence, w.wait+r.lastSilence
		w.relativeError, w.drifting, steady = 0.5, true, false
		if r.lastSilence > time.Second {
			r.Warn(Warning{
				Stalled, "a probe ran out of time while the loader stood still, so it may hang; give a larger --budget",
			})
		}
	}
	// A first epoch's window, too, begins after a read-ahead, which the next epoch's start need not repay.
	if (!w.wholeEpochs || w.first == 0) && r.supply > 0 && w.rate() > r.supply {
		needed := time.Duration(float64(w.samples) / r.supply * float64(time.Second))
		w.duration, w.wait = needed, w.wait+needed-w.duration
	}
	// A rate that is too high still shows a loser.
	endedInReadAhead := r.verdict != clearLoser && span(r.batches, 0, len(r.batches)-1).duration < w.headStart
	m := Measurement{
		Rate:              w.rate(),
		RelativeError:     w.relativeError,
		Blocks:            w.blocks,
		OneRound:          steady && !w.wholeEpochs && w.last-w.first <= r.burstPattern().round,
		Stragglers:        stragglersOf(r.batches, r.burstPattern().round, w),
		FillingRate:       w.fillingRate,
		FactorySeconds:    r.loader.FactoryTime.Seconds(),
		FirstBatchSeconds: r.batches[0].Wait.Seconds(),
		WindowSeconds:     w.duration.Seconds(),
		WaitShare:         min(1, w.wait.Seconds()/max(w.duration, time.Microsecond).Seconds()),
		EpochSamples:      r.epochSamples(),
		Usage:             r.usage,
		Effective:         r.overruled(),
		Warnings:          slices.Clone(r.warnings),
		CutShort:          !steady || endedInReadAhead,
		Pruned:            r.verdict == clearLoser,
		StartUp:           time.Duration(r.firstHeard.Load()),
		Batches:           r.batches,
		SteadyFrom:        w.first + 1,
		SteadyTo:          w.last + 1,
	}
	if r.loader.StepBatches > 1 {
		m.StepSamples = r.loader.StepBatches * r.batches[0].Samples
	}
	m.HandoverShare = min(m.WaitShare, r.handover(w).Seconds()/max(w.duration, time.Microsecond).Seconds())
	m.BatchSamples = float64(r.samples) / float64(len(r.batches))
	for _, batch := range r.batches[w.first+1 : w.last+1] {
		if batch.NewEpoch && r.burstPattern().queue > 0 {
			m.StartShare += batch.Wait.Seconds() / max(w.duration, time.Microsecond).Seconds()
		}
	}
	m.HandoverShare = min(m.HandoverShare, max(0, m.WaitShare-m.StartShare))
	m.LongestStallSeconds = r.lastSilence.Seconds()
	for _, batch := range r.batches[1:] {
		m.LongestStallSeconds = max(m.LongestStallSeconds, batch.Wait.Seconds())
	}
	if !w.wholeEpochs && w.first >= 0 && r.loader.RestartsWorkers && m.EpochSamples > 0 {
		m.addRestart(span(r.batches, -1, r.burstPattern().round-1))
	}
	if queue := r.burstPattern().queue; !w.wholeEpochs && m.WaitShare < 0.1 && len(r.batches) < 2*queue {
		// The queues were still filling, and meanwhile the workers take cores from the step.
		m.RelativeError = math.Hypot(m.RelativeError, fillingDoubt)
	}
	if w.drifting {
		m.Warnings = append(m.Warnings, Warning{NotSteady,
			"the rate had not settled when a probe ended, so a long run may differ; give a larger --budget"})
	}
	if m.Effective != nil {
		m.Warnings = append(m.Warnings, Warning{Overruled, fmt.Sprintf(
			"asked for %s, the library used %s; the figures are for what it used", r.config, m.Effective)})
	}
	return m
}

// handover sums the short waits, unless it was measured. Three workers or more deliver in bursts, so if they are too
// few, some waits are long.
func (r *Recorder) handover(w window) (sum time.Duration) {
	const longest = 2500 * time.Microsecond
	if share := r.symptoms.ReceivingShare; share > 0 {
		return time.Duration(share * float64(w.wait))
	}
	for _, batch := range r.batches[w.first+1 : w.last+1] {
		if r.effective(Workers, 0) >= 3 {
			sum += min(longest, batch.Wait)
		}
	}
	return sum
}

// addRestart charges the start-up once for each epoch, as the real job pays it.
// Without it a probe that stays inside one epoch would beat one that crosses into the next.
func (m *Measurement) addRestart(firstRound window) {
	restart := firstRound.wait.Seconds() - float64(firstRound.samples)/m.Rate*m.WaitShare
	if restart <= 0 {
		return
	}
	epoch := float64(m.EpochSamples) / m.Rate
	m.WaitShare, m.StartShare = (m.WaitShare*epoch+restart)/(epoch+restart), restart/(epoch+restart)
	m.HandoverShare *= 1 - m.StartShare
	m.Rate = float64(m.EpochSamples) / (epoch + restart)
}

// epochSamples prefers the length that was seen to the one that was announced.
func (r *Recorder) epochSamples() int {
	if end := slices.IndexFunc(r.batches, func(b Batch) bool { return b.NewEpoch }); end > 0 {
		return span(r.batches, -1, end-1).samples
	}
	return r.loader.EpochSamples
}

func (r *Recorder) overruled() Config {
	var changed Config
	for knob, used := range r.loader.Effective {
		asked, ok := r.config[knob]
		if ok && !r.config.IsIdle(knob) && asked != used {
			if changed == nil {
				changed = Config{}
			}
			changed[knob] = used
		}
	}
	return changed
}

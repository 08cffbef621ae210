package supply

import (
	"cmp"
	"math"

	"github.com/feedtune/feedtune/probe"
)

const (
	// One straggler may be a hiccup of the machine, unless it lasts leastLoneSeconds.
	leastLoneSeconds = 0.5
	// A probe that should meet trustedCount stragglers counts as much as the model does.
	trustedCount = 4
)

// Stragglers is what is known of rare slow batches. One short probe meets or misses them
// by luck, so their cost is taken from all probes together. Its zero value says that there are none.
type Stragglers struct {
	// Seconds is how long one lasts, and PerSample how often one comes.
	Seconds, PerSample float64
	// Load is one worker's usual time for a sample, and Batch the samples in a batch.
	Load, Batch float64
}

// StragglersOf pools the probes, each of which has a rate.
func StragglersOf(probes []Probe) Stragglers {
	s, count := Stragglers{Load: math.Inf(1)}, 0.0
	for _, p := range probes {
		met, calm := p.Stragglers, 1/p.calmRate()
		s.Batch = cmp.Or(met.BatchSamples, s.Batch)
		busy := min(1, (1-p.WaitShare)/p.Rate/calm)
		if p.Config.InProcess() {
			s.Load = min(s.Load, calm*(1-busy))
		} else {
			s.Load = min(s.Load, calm*float64(p.Config.Int(probe.Workers)))
		}
		// The step has lived on the queue before it began to wait.
		s.Seconds += met.Seconds + float64(met.Count)*busy*busy*calm*s.queuedIn(p.Config)
		count += float64(met.Count)
	}
	if count < 2 && s.Seconds < leastLoneSeconds {
		return Stragglers{}
	}
	s.Seconds /= count
	exposed := 0.0
	for _, p := range probes {
		if p.Stragglers.Count > 0 || s.queuedIn(p.Config) < s.Seconds*p.Rate {
			exposed += p.Rate * p.WindowSeconds
		}
	}
	s.PerSample = count / exposed
	return s
}

func (p Probe) calmRate() float64 { return p.Rate / (1 - p.Stragglers.Share) }

// queued returns the samples that the workers hold ready.
func (s Stragglers) queued(q Queue, batch int) float64 {
	return float64(q.Workers*q.Prefetch) * cmp.Or(float64(batch), s.Batch)
}

func (s Stragglers) queuedIn(config probe.Config) float64 {
	return s.queued(QueueOf(config), config.Int(probe.BatchSize))
}

// Slowdown returns by what factor they slow a Queue that runs at rate between them. A batch of 0 is the usual one.
func (s Stragglers) Slowdown(q Queue, batch int, rate float64) float64 {
	if s.PerSample == 0 {
		return 1
	}
	// Their lengths are taken to be spread evenly, up to twice the mean.
	uncovered := max(0, 2*s.Seconds-s.queued(q, batch)/rate)
	waiting := s.PerSample * uncovered * uncovered / (4 * s.Seconds)
	if q.Workers == 0 {
		return 1 + waiting*rate
	}
	working := (s.Load + margin*s.PerSample*s.Seconds) / float64(q.Workers)
	return max(1, working*rate) + waiting*rate
}

// SlowdownOf is Slowdown for a configuration.
func (s Stragglers) SlowdownOf(config probe.Config, rate float64) float64 {
	return s.Slowdown(QueueOf(config), config.Int(probe.BatchSize), rate)
}

// Calmed gives a probe the rate from which Slowdown leads to the best guess of its long run.
func (s Stragglers) Calmed(p Probe) Probe {
	if s.PerSample == 0 {
		return p
	}
	calm, expected := p.calmRate(), s.PerSample*p.Rate*p.WindowSeconds
	slowdown, trust := s.SlowdownOf(p.Config, calm), expected/(expected+trustedCount)
	if p.LongestStallSeconds > s.Seconds/3 { // what is left of a short window says little
		p.RelativeError = math.Hypot(trust*p.RelativeError, (1-trust)*min(1, p.LongestStallSeconds/p.WindowSeconds))
	}
	rate := slowdown / (trust/p.Rate + (1-trust)*slowdown/calm)
	p.WaitShare, p.Cores = max(0, 1-(1-p.WaitShare)*rate/p.Rate), p.Cores*rate/p.Rate
	p.Rate = rate
	return p
}

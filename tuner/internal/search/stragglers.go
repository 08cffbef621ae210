package search

import (
	"cmp"
	"math"

	"github.com/feedtune/feedtune/probe"
)

const (
	// One straggler may be a hiccup of the machine, unless it lasts leastLoneSeconds.
	leastLoneSeconds = 0.5
	// supplyMargin lets a worker catch up after a straggler.
	supplyMargin = 1.25
	// A probe that should meet trustedCount stragglers counts as much as the model does.
	trustedCount = 4
)

// Stragglers is what all probes together show of rare slow batches. One short probe meets or misses them
// by luck, so the search takes their cost from this model. Its zero value says that there are none.
type Stragglers struct {
	// Seconds is how long one lasts, and PerSample how often one comes.
	Seconds, PerSample float64
	// load is one worker's usual time for a sample, and batch the size where no knob sets it.
	load, batch float64
}

// StragglersOf pools the usable trials.
func StragglersOf(trials []Trial) Stragglers {
	s, count := Stragglers{load: math.Inf(1)}, 0.0
	for _, trial := range trials {
		if !trial.Usable {
			continue
		}
		met, calm := trial.Stragglers, 1/calmRate(trial.Measurement)
		s.batch = cmp.Or(met.BatchSamples, s.batch)
		busy := min(1, (1-trial.WaitShare)/trial.Rate/calm)
		if trial.Config.InProcess() {
			s.load = min(s.load, calm*(1-busy))
		} else {
			s.load = min(s.load, calm*float64(trial.Config.Int(probe.Workers)))
		}
		// The step has lived on the queue before it began to wait.
		s.Seconds += met.Seconds + float64(met.Count)*busy*busy*calm*s.queued(trial.Config)
		count += float64(met.Count)
	}
	if count < 2 && s.Seconds < leastLoneSeconds {
		return Stragglers{}
	}
	s.Seconds /= count
	exposed := 0.0
	for _, trial := range trials {
		if trial.Usable && (trial.Stragglers.Count > 0 || s.queued(trial.Config) < s.Seconds*trial.Rate) {
			exposed += trial.Rate * trial.WindowSeconds
		}
	}
	s.PerSample = count / exposed
	return s
}

func calmRate(m probe.Measurement) float64 { return m.Rate / (1 - m.Stragglers.Share) }

// queued returns the samples that the workers hold ready.
func (s Stragglers) queued(config probe.Config) float64 {
	return float64(config.Int(probe.Workers)*cmp.Or(config.Int(probe.Prefetch), 2)) * cmp.Or(float64(config.Int(probe.BatchSize)), s.batch)
}

// Slowdown returns by what factor they slow a configuration that runs at rate between them.
func (s Stragglers) Slowdown(config probe.Config, rate float64) float64 {
	if s.PerSample == 0 {
		return 1
	}
	// Their lengths are taken to be spread evenly, up to twice the mean.
	uncovered := max(0, 2*s.Seconds-s.queued(config)/rate)
	waiting := s.PerSample * uncovered * uncovered / (4 * s.Seconds)
	if config.InProcess() {
		return 1 + waiting*rate
	}
	working := (s.load + supplyMargin*s.PerSample*s.Seconds) / float64(config.Int(probe.Workers))
	return max(1, working*rate) + waiting*rate
}

// calmed gives each trial the rate from which Slowdown leads to the best guess of its long run.
func (s Stragglers) calmed(trials []Trial) []Trial {
	if s.PerSample == 0 {
		return trials
	}
	calmed := make([]Trial, len(trials))
	for i, trial := range trials {
		if trial.Usable {
			calm, expected := calmRate(trial.Measurement), s.PerSample*trial.Rate*trial.WindowSeconds
			slowdown, trust := s.Slowdown(trial.Config, calm), expected/(expected+trustedCount)
			if trial.LongestStallSeconds > s.Seconds/3 { // what is left of a short window says little
				trial.RelativeError = math.Hypot(trust*trial.RelativeError, (1-trust)*min(1, trial.LongestStallSeconds/trial.WindowSeconds))
			}
			trial.Rate = slowdown / (trust/trial.Rate + (1-trust)*slowdown/calm)
		}
		calmed[i] = trial
	}
	return calmed
}

package advice

import (
	"slices"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	// A probe of threads keeps threadLeap times as many reads going as the answer does, in fewWorkers unless there are
	// more cores.
	threadLeap, fewWorkers = 4, 4
)

func (s *review) mayBeSuggested(knob string) bool {
	_, isInSpace := s.Defaults[knob]
	return !isInSpace && s.Offers(knob) && s.Goal == studies.GoalFastest && s.Lost(s.Best.Config) > 1-supply.BusyStep
}

// withThreads returns the settings to probe for a loader that waits for its store, or nil.
func (s *review) withThreads() probe.Config {
	waits := s.Diagnosis.Bottleneck == BoundByStorage || s.Diagnosis.Bottleneck == BoundByNetwork ||
		s.Diagnosis.Split[probe.Reading] > 0.8
	if !waits || !s.mayBeSuggested(probe.FetchThreads) {
		return nil
	}
	own := s.Best.Config.Int(probe.Workers)
	workers := min(own, max(fewWorkers, s.Host.Share(s.Ranks).WholeCores()))
	config := s.WithKept(s.Space.Grid(s.Defaults).Nearest(probe.Config{probe.Workers: workers}, s.Best.Config))
	batch := int(s.ProbesOf(s.Best.Config, "")[0].BatchSamples + 0.5)
	threads := min(batch, probe.TraitsOf(probe.FetchThreads).Max,
		threadLeap*max(1, own)/max(1, config.Int(probe.Workers)))
	if threads*max(1, config.Int(probe.Workers)) < 2*max(1, own) { // its batches are too small to do with fewer workers
		config, threads = s.Best.Config, min(batch, threadLeap)
	}
	if threads < 2 {
		return nil
	}
	return config.With(probe.FetchThreads, threads)
}

// longestHoldUp is the longest wait of the answer for one worker, in which the others have filled their queues. It is 0
// unless there were two.
func (s *review) longestHoldUp() float64 {
	const least = 0.1
	var stalls []float64
	for _, trial := range s.Trials {
		if trial.LongestStallSeconds > least && trial.WasHeldUp(trial.Config.Int(probe.Workers)) {
			stalls = append(stalls, trial.LongestStallSeconds)
		}
	}
	if len(stalls) < 2 || s.Best.LongestStallSeconds < stats.Median(stalls)/2 {
		return 0
	}
	return s.Best.LongestStallSeconds
}

// A Candidate is settings with a knob that is not searched unasked, and the seconds that a probe of them needs, if any.
type Candidate struct {
	Config  probe.Config
	Seconds float64
}

// ToSuggest returns those that the diagnosis calls for, and of which no probe has been made.
func ToSuggest(study *studies.Study) (found []Candidate) {
	s := reviewOf(study)
	if stall := s.longestHoldUp(); stall > 0 && s.mayBeSuggested(probe.InOrder) &&
		s.Best.Config.Int(probe.Workers) > 1 {
		found = append(found, Candidate{s.Best.Config.With(probe.InOrder, false), max(1, 3*stall)})
	}
	found = append(found, Candidate{Config: s.withThreads()})
	return slices.DeleteFunc(found, func(c Candidate) bool { return !s.wantsProbe(c.Config) })
}

func (s *review) suggestions() (found []studies.Suggestion) {
	for _, p := range s.Extra.Probes {
		i := slices.IndexFunc(p.Config.Names(), func(knob string) bool { _, has := s.Best.Config[knob]; return !has })
		if rate, _ := s.rateOf(p.Config); i >= 0 && rate > abtest.KnobGain*abtest.KnobGain*s.Best.Rate &&
			rate > s.Best.High {
			found = append(found,
				studies.Suggestion{Knob: p.Config.Names()[i], Config: p.Config, Rate: rate, Gain: rate / s.Best.Rate})
		}
	}
	return found
}

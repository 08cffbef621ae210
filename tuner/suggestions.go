package tuner

import (
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

const (
	// worthSuggesting is the least gain that one probe can show.
	worthSuggesting = 1.25
	// A probe of threads keeps threadLeap times as many reads going as the answer does, in fewWorkers unless there are more cores.
	threadLeap, fewWorkers = 4, 4
)

// A Suggestion is a knob that would change the training, so that the user must ask for it, and what one probe of it showed.
type Suggestion struct {
	Knob   string       `json:"knob"`
	Config probe.Config `json:"config"`
	Rate   float64      `json:"samples_per_second"`
	// Gain is that over the answer's rate.
	Gain float64 `json:"gain"`
}

func (s *Study) mayBeSuggested(knob string) bool {
	_, isInSpace := s.Defaults[knob]
	return !isInSpace && s.offers(knob) && s.Goal == GoalFastest && s.starvedShare(s.Best.Config) > 1-search.BusyEnough
}

// reserveForSuggestion keeps time for a probe of threads, once the leader waits on idle cores. With slow batches
// the search would use the whole budget, for far less than threads may give.
func (t *Tuner) reserveForSuggestion() {
	s, leader := t.study, t.study.latestLeader()
	_, isInSpace := s.Defaults[probe.FetchThreads]
	if t.forSuggestion > 0 || t.reserved < diagnosisTime || leader == nil || isInSpace || !s.offers(probe.FetchThreads) {
		return
	}
	if leader.WaitShare > 1-search.BusyEnough && leader.Cores < idleCores {
		t.keepForSuggestion(seconds(min(sideShare*t.options.Budget.Seconds(), 2*leader.FirstBatchSeconds)) + 4*search.Window)
	}
}

// withThreads returns the settings to probe for a loader that waits for its store, or nil.
func (t *Tuner) withThreads() probe.Config {
	s := t.study
	waits := s.Diagnosis.Bottleneck == BoundByStorage || s.Diagnosis.Bottleneck == BoundByNetwork || s.Diagnosis.Split[probe.Reading] > 0.8
	if !waits || !s.mayBeSuggested(probe.FetchThreads) {
		return nil
	}
	own := s.Best.Config.Int(probe.Workers)
	workers := min(own, max(fewWorkers, s.Host.Share(s.Ranks).WholeCores()))
	config := s.withKept(t.grid.Nearest(probe.Config{probe.Workers: workers}, s.Best.Config))
	batch := int(probesOf(s.Trials, s.Best.Config, "")[0].Signs.BatchSamples + 0.5)
	threads := min(batch, probe.TraitsOf(probe.FetchThreads).Max, threadLeap*max(1, own)/max(1, config.Int(probe.Workers)))
	if threads*max(1, config.Int(probe.Workers)) < 2*max(1, own) { // its batches are too small to do with fewer workers
		config, threads = s.Best.Config, min(batch, threadLeap)
	}
	if threads < 2 {
		return nil
	}
	return withValue(config, probe.FetchThreads, threads)
}

// longestHoldUp is the longest wait of the answer for one worker, in which the others have filled their queues. It is 0 unless there were two.
func (s *Study) longestHoldUp() float64 {
	const least = 0.1
	var stalls []float64
	for _, trial := range s.Trials {
		round := float64(trial.Config.Int(probe.Workers)) * trial.Signs.BatchSamples
		if trial.Config.Int(probe.Workers) > 1 && trial.LongestStallSeconds > least && trial.LongestStallSeconds*trial.Rate > 1.5*round {
			stalls = append(stalls, trial.LongestStallSeconds)
		}
	}
	if len(stalls) < 2 || s.Best.LongestStallSeconds < median(stalls)/2 {
		return 0
	}
	return s.Best.LongestStallSeconds
}

// suggest probes, once each, the knobs that the diagnosis calls for and that are not searched unasked.
func (t *Tuner) suggest(*step) (*step, error) {
	s := t.study
	if !t.mayProbeAside() {
		return nil, nil
	}
	if stall := s.longestHoldUp(); stall > 0 && s.mayBeSuggested(probe.InOrder) && s.Best.Config.Int(probe.Workers) > 1 {
		if next := t.sideStep(withValue(s.Best.Config, probe.InOrder, false), min(max(time.Second, seconds(3*stall)), t.options.Budget/20)); next != nil {
			return next, nil
		}
	}
	if config := t.withThreads(); config != nil {
		return t.sideStep(config, 2*search.Window), nil
	}
	return nil, nil
}

func (s *Study) suggestions() (found []Suggestion) {
	for _, p := range s.further.Probes {
		i := slices.IndexFunc(p.Config.Names(), func(knob string) bool { _, has := s.Best.Config[knob]; return !has })
		if rate, _ := s.rateOf(p.Config); i >= 0 && rate > worthSuggesting*s.Best.Rate && rate > s.Best.High {
			found = append(found, Suggestion{p.Config.Names()[i], p.Config, rate, rate / s.Best.Rate})
		}
	}
	return found
}

func (s *Study) offers(knob string) bool {
	return slices.ContainsFunc(s.Trials, func(trial Trial) bool { return slices.Contains(trial.Signs.Offers, knob) })
}

package offline

import (
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// spreadValues is how many values of a variable are sure of a probe, if there is time.
const spreadValues = 4

// restartTime is what a new process takes. A program, which has one for each probe, takes nothing more.
func (t *Tuner) restartTime() time.Duration {
	var times []float64
	for _, trial := range t.study.Trials {
		if trial.RestartSeconds > 0 {
			times = append(times, trial.RestartSeconds)
		}
	}
	if times == nil {
		return t.options.Elapsed
	}
	return seconds(stats.Median(times))
}

// restartsPerProbe is the mean time that a probe has spent on starting a job that ends by itself.
func (t *Tuner) restartsPerProbe() (mean time.Duration) {
	for _, trial := range t.study.Trials {
		if t.study.Variables == nil && trial.Error == nil {
			mean += seconds(trial.RestartSeconds) / time.Duration(len(t.study.Trials))
		}
	}
	return mean
}

// restartBetween is 0 for settings that one process can serve.
func (t *Tuner) restartBetween(a, b probe.Config) time.Duration {
	if slices.Equal(a.Environment(t.study.Variables), b.Environment(t.study.Variables)) {
		return 0
	}
	return t.restartTime()
}

// untriedValues returns the leader with each value of a variable that should have had a probe, and has not.
// The sampler would put off so costly a probe until the search has ended.
func (t *Tuner) untriedValues() (configs []probe.Config) {
	s, leader := t.study, t.leader()
	for _, knob := range s.Space {
		if leader == nil || s.Sampler != studies.SamplerFeedtune || !slices.Contains(s.Variables, knob.Name) {
			continue
		}
		values := slices.DeleteFunc(slices.Clone(knob.Values), func(value any) bool {
			return value == s.Defaults[knob.Name]
		})
		for i := range min(len(values), spreadValues) {
			value := values[i*(len(values)-1)/max(1, min(len(values), spreadValues)-1)]
			if !slices.ContainsFunc(s.Trials, func(trial studies.Trial) bool {
				return trial.Config[knob.Name] == value
			}) {
				configs = append(configs, leader.With(knob.Name, value))
			}
		}
	}
	return configs
}

// nextVariable returns one of those, once nothing else is left to do or their time has come, or nil.
func (t *Tuner) nextVariable(limit time.Duration, isIdle bool) probe.Config {
	untried := t.untriedValues()
	if len(untried) == 0 {
		return nil
	}
	each := t.restartTime() + seconds(t.costs.Overhead(untried[0])) + time.Second
	if limit < each || !isIdle && limit > 2*time.Duration(len(untried)+1)*each {
		return nil
	}
	return untried[0]
}

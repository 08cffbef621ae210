package studies

import (
	"cmp"
	"slices"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// Probe returns the trial as the supply model takes it.
func (t Trial) Probe() supply.Probe {
	return supply.Probe{Config: t.Config, Measurement: t.Measurement}
}

// probesWithKept returns those among the trials whose rates count.
func (s *Study) probesWithKept(trials []Trial) (probes []supply.Probe) {
	for _, trial := range trials {
		if trial.Usable() && s.HasKept(trial.Config) {
			probes = append(probes, trial.Probe())
		}
	}
	return probes
}

// Stragglers returns what all the trials show of them.
func (s *Study) Stragglers() supply.Stragglers { return s.StragglersIn(s.Trials) }

// StragglersIn returns what some of the trials show.
func (s *Study) StragglersIn(trials []Trial) supply.Stragglers {
	return supply.StragglersOf(s.probesWithKept(trials))
}

// observationOf counts as the step what a device works on while the loop waits, which only the ceiling shows.
func (s *Study) observationOf(p supply.Probe) supply.Observation {
	o := p.Observation()
	if s.hidesStep() {
		if p.Config.InProcess() {
			o.Load = o.Period - o.Step
		}
		o.Step = min(o.Period, max(o.Step, s.Stages.Ceiling.Observation().Step))
	}
	return o
}

// hidesStep reports whether a device works on while the baseline waits, so that its waits say little.
func (s *Study) hidesStep() bool {
	ceiling, own := s.Stages.Ceiling, s.OwnProbes()
	return s.HasDevice() && ceiling != nil && ceiling.Rate > 0 && len(own) > 0 &&
		ceiling.Observation().Step > abtest.KnobGain*(1-own[0].WaitShare)/own[0].Rate
}

// Observe returns the mean of a configuration's trials, of which there must be one.
func (s *Study) Observe(config probe.Config) supply.Observation {
	probes := s.ProbesOf(config, "")
	summary := probe.Summarize(config, probes)
	mean := probe.Measurement{Rate: summary.Rate, WaitShare: summary.WaitShare, Symptoms: probes[0].Symptoms}
	mean.Cores = summary.Cores
	for _, m := range probes {
		mean.HandoverShare += m.HandoverShare / float64(len(probes))
		mean.StartShare += m.StartShare / float64(len(probes))
	}
	return s.observationOf(supply.Probe{Config: config, Measurement: mean})
}

// Lost is the share of a probed configuration's time that other settings may save, with the stragglers that it has
// missed.
func (s *Study) Lost(config probe.Config) float64 {
	o := s.Observe(config)
	return max(o.Lost(), 1-1/s.Stragglers().SlowdownOf(config, 1/o.Period))
}

// FreeCores returns those that the job may use, and other jobs leave.
func (s *Study) FreeCores() float64 {
	cores := s.Host.Cores
	if load := s.UsualLoad(s.Trials); load > s.NoticeableLoad() {
		cores = max(cores/2, cores-load)
	}
	return min(cores, cmp.Or(s.Limits.Cores, cores))
}

// Model fits the supply model to the trials with the knobs that were kept. It is nil if there is none.
func (s *Study) Model() *supply.Model {
	stragglers := s.Stragglers()
	var observations []supply.Observation
	for _, p := range s.probesWithKept(s.Trials) {
		observations = append(observations, s.observationOf(stragglers.Calmed(p)))
	}
	if observations == nil {
		return nil
	}
	model := supply.Fit(observations, s.FreeCores())
	model.Stragglers = stragglers
	return model
}

// UsualLoad returns the median number of cores that other jobs took during those trials.
func (s *Study) UsualLoad(trials []Trial) float64 {
	var loads []float64
	for _, trial := range trials {
		if trial.AllowedCores > 0 {
			loads = append(loads, trial.Taken(s.Host.Cores))
		}
	}
	return stats.Median(loads)
}

// NoticeableLoad is the least that other jobs must take for it to count.
func (s *Study) NoticeableLoad() float64 { return max(0.4, 0.15*s.Host.Cores) }

// OwnProbes returns those of the baseline that are not rough.
func (s *Study) OwnProbes() []probe.Measurement { return s.WholeProbes(s.Defaults) }

// WholeProbes returns those of a configuration that are not rough.
func (s *Study) WholeProbes(config probe.Config) []probe.Measurement {
	return slices.DeleteFunc(s.ProbesOf(config, ""), func(m probe.Measurement) bool { return m.CutShort })
}

// HasSlowSteps reports whether the steps are so slow that each counts as an observation.
func (s *Study) HasSlowSteps() bool {
	ceiling := s.Stages.Ceiling
	return ceiling != nil && ceiling.Steps != nil || s.AnyTrial(func(t Trial) bool { return t.Steps != nil })
}

// Straggles reports whether they slow a configuration that was probed, so that only a long probe tells its rate.
func (s *Study) Straggles(config probe.Config) bool {
	summary := s.Summarize(config, "")
	return summary != nil && s.Stragglers().SlowdownOf(config, summary.Rate) > 1/supply.BusyStep
}

package tuner

import (
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// slowFactory is the time in the factory, in seconds, from which it crowds out the probes.
const slowFactory = 1.0

type warningList []probe.Warning

// add keeps the first warning of each code.
func (l *warningList) add(code, format string, arguments ...any) {
	if !slices.ContainsFunc(*l, func(w probe.Warning) bool { return w.Code == code }) {
		*l = append(*l, probe.Warning{Code: code, Message: fmt.Sprintf(format, arguments...)})
	}
}

func (s *Study) warnings(confirmed bool) []probe.Warning {
	list := warningList{}
	s.warnOfFailures(&list)
	if s.Best == nil || s.Baseline == nil {
		return list
	}
	if !confirmed {
		list.add("unconfirmed", "the winner has not been measured afresh, so its rate may be a lucky one; "+
			"to finish, run tune again with this study's name in --study")
	}
	s.warnOfTrainingChanges(&list)
	s.warnFromProbes(&list, confirmed)
	s.warnOfOtherJobs(&list)
	if s.Goal == GoalCheapest && 1-s.Best.WaitShare < busyEnough-indifference {
		list.add("step_starved", "the answer keeps the step only %.0f%% busy, and nothing that was tried reached %.0f%%; "+
			"give the loader more cores, or --step if it has no step", 100*(1-s.Best.WaitShare), 100*busyEnough)
	}
	if s.Best.FactorySeconds > slowFactory {
		list.add("slow_factory", "the factory takes %.1f s for each trial, which leaves time for fewer of them; "+
			"build the dataset in a function of its own, marked @functools.cache", s.Best.FactorySeconds)
	}
	if best, base := s.Best.Cache, s.Baseline.Cache; best != base && best != "" && base != "" {
		list.add("page_cache", "the winner read from a %s page cache and the baseline from a %s one, "+
			"so the gain may be the cache's; tune with --cold", best, base)
	}
	return list
}

func (s *Study) warnOfFailures(list *warningList) {
	counts := map[string]int{}
	for _, trial := range s.Trials {
		if trial.Error != nil {
			counts[trial.Error.Code]++
		}
	}
	for _, trial := range s.Trials {
		if e := trial.Error; e != nil {
			list.add(e.Code, "%d of %d trials failed, first %s: %s; `feedtune show --json` has the tracebacks",
				counts[e.Code], len(s.Trials), trial.Config, e.Message)
		}
	}
}

func (s *Study) warnOfTrainingChanges(list *warningList) {
	was, now := s.Defaults.Int(probe.BatchSize), s.Best.Config.Int(probe.BatchSize)
	if was == now {
		return
	}
	var rival *probe.Summary
	for _, trial := range s.Trials {
		if trial.usable() && trial.Config.Int(probe.BatchSize) == was {
			if summary := s.summarize(trial.Config, ""); rival == nil || summary.Rate > rival.Rate {
				rival = summary
			}
		}
	}
	list.add("changes_training", "the batch size goes from %d to %d, which changes what the model learns. "+
		"The best seen at %[1]d was %[3]s, at about %.0[4]f samples/s; --batch-size %[1]d searches only there",
		was, now, rival.Config, rival.Rate)
}

// warnFromProbes passes on the warnings of the probes behind the reported figures.
func (s *Study) warnFromProbes(list *warningList, confirmed bool) {
	phase := ""
	if confirmed {
		phase = PhaseConfirm
	}
	for _, config := range []probe.Config{s.Best.Config, s.Defaults} {
		for _, warning := range probe.CommonWarnings(probesOf(s.Trials, config, phase)) {
			list.add(warning.Code, "%s", warning.Message)
		}
	}
}

func (s *Study) warnOfOtherJobs(list *warningList) {
	repeated := 0
	for _, trial := range s.Trials {
		if trial.Disturbed {
			repeated++
		}
	}
	const remedy = "tune while the machine is as busy as it will be during the job"
	if load := usualLoad(s.Trials, s.Host.Cores); load > noticeableLoad(s.Host.Cores) {
		list.add("machine_busy", "other jobs kept %.1f of %g cores busy; %s", load, s.Host.Cores, remedy)
	} else if repeated > 0 {
		list.add("machine_busy", "other jobs took cores during %d of %d probes, which were repeated; %s", repeated, len(s.Trials), remedy)
	}
}

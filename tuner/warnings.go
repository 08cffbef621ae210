package tuner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
	"github.com/feedtune/feedtune/tuner/internal/search"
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

func (s *Study) warnings(confirmed bool, phase string) []probe.Warning {
	list := warningList{}
	s.warnOfFaults(&list)
	s.warnOfFailures(&list)
	s.warnOfLimits(&list)
	s.warnOfWrongSettings(&list)
	s.warnOfRequests(&list)
	s.warnOfSoak(&list)
	if s.Best == nil {
		return list
	}
	if s.IsWithheld() {
		list.add(Unchecked, "the change of %s was not shown to keep the training the same, so it is not exported; resume the study",
			strings.Join(s.SameTraining.Withheld, " and "))
	}
	if !confirmed {
		list.add(Unconfirmed, "the winner has not been measured afresh, so its rate may be a lucky one; "+
			"to finish, run tune again with this study's name in --study")
	}
	hasChoice := slices.ContainsFunc(s.Space, func(k Knob) bool { return len(k.Values) > 1 })
	if hasChoice && confirmed && s.Fed == nil && !slices.ContainsFunc(s.Trials, func(t Trial) bool { return (t.Rate > 0 || t.Troubled()) && !t.Config.Same(s.Defaults) }) {
		list.add(Unsearched, "no settings but the baseline were measured, so there may be a gain; start a new study with a larger --budget")
	}
	s.warnOfTrainingChanges(&list)
	s.warnFromProbes(&list, phase)
	s.warnOfOtherJobs(&list)
	s.warnOfRoughGround(&list, phase)
	if s.Goal == GoalCheapest && 1-s.Best.WaitShare < search.BusyEnough-search.Indifference {
		list.add(StepStarved, "the answer keeps the step only %.0f%% busy, and nothing that was tried reached %.0f%%; "+
			"give the loader more cores, or --step if it has no step", 100*(1-s.Best.WaitShare), 100*search.BusyEnough)
	}
	if s.Best.FactorySeconds > slowFactory {
		list.add(SlowFactory, "the factory takes %.1f s for each trial, which leaves time for fewer of them; "+
			"build the dataset in a function of its own, marked @functools.cache", s.Best.FactorySeconds)
	}
	if best, base := s.Best.Cache, cmp.Or(s.Baseline, s.Best).Cache; best != base && best != "" && base != "" {
		list.add(PageCache, "the winner read from a %s page cache and the baseline from a %s one, "+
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
			remedy := e.Remedy + " "
			if e.Code == probe.Crashed {
				remedy = ""
			} else if s.hangsInFork(trial) {
				remedy = forkRemedy
			}
			list.add(e.Code, "%d of %d trials failed, first %s: %s. %s`feedtune show --trials` has the tracebacks",
				counts[e.Code], len(s.Trials), trial.Config, strings.TrimSuffix(e.Message, "."), remedy)
		}
	}
	if failure := s.baselineFailure(); failure != nil && s.Best != nil {
		list.add(BaselineFailed, "your present settings (%s) fail with %s, so there is no gain to report; change them to the answer", s.Defaults, failure.Code)
	}
}

func (s *Study) warnOfLimits(list *warningList) {
	over := slices.DeleteFunc(ruledOut(s.Trials), func(t Trial) bool { return t.OverLimit == nil })
	if len(over) > 0 {
		fastest := slices.MaxFunc(over, func(a, b Trial) int { return cmp.Compare(a.Rate, b.Rate) })
		list.add(OverLimit, "%d of %d trials were over a limit and cannot be the answer. The fastest, at about %.0f samples/s, %s",
			len(over), len(s.Trials), fastest.Rate, s.explainLimit(fastest))
	}
	if s.Best != nil && s.Best.Resources.GPUMemory.Share() > 1-Headroom {
		list.add(GPUNearlyFull, "the job, with your own settings too, %s", s.Limits.Explain(string(host.GPUMemory), *s.Best))
	}
}

func (s *Study) explainLimit(trial Trial) string {
	return fmt.Sprintf("%s, %s", trial.Config, s.Limits.Explain(trial.OverLimit[0], *s.summarize(trial.Config, "")))
}

// warnFromProbes passes on the warnings of the probes behind the reported figures.
func (s *Study) warnFromProbes(list *warningList, phase string) {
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
	for _, trial := range s.Trials {
		if i := slices.IndexFunc(trial.Warnings, func(w probe.Warning) bool { return w.Code == probe.OtherStudy }); i >= 0 {
			list.add(probe.OtherStudy, "%s", trial.Warnings[i].Message)
		}
	}
	const remedy = "tune while the machine is as busy as it will be during the job"
	if load := usualLoad(s.Trials, s.Host.Cores); load > noticeableLoad(s.Host.Cores) {
		list.add(MachineBusy, "other jobs kept %.1f of %g cores busy; %s", load, s.Host.Cores, remedy)
	} else if repeated > 0 {
		list.add(MachineBusy, "other jobs took cores during %d of %d probes, which were repeated; %s", repeated, len(s.Trials), remedy)
	}
}

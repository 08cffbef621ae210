package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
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

func (s *review) warnings() []probe.Warning {
	list, c := warningList{}, s.Confirmation()
	confirmed, phase := c.HasIntervals() || s.Fed != nil, c.Phase()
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
		list.add(equivalence.Unchecked,
			"the change of %s was not shown to keep the training the same, so it is not exported; resume the study",
			strings.Join(s.SameTraining.Withheld, " and "))
	}
	if !confirmed {
		list.add(Unconfirmed, "the winner has not been measured afresh, so its rate may be a lucky one; "+
			"to finish, run tune again with this study's name in --study")
	}
	hasChoice := slices.ContainsFunc(s.Space, func(k studies.Knob) bool { return len(k.Values) > 1 })
	isSettled := s.Fed != nil || s.Stages.ModelSettled
	if hasChoice && confirmed && !isSettled && !slices.ContainsFunc(s.Trials, func(t studies.Trial) bool {
		return (t.Rate > 0 || t.Troubled()) && !t.Config.Same(s.Defaults)
	}) {
		list.add(Unsearched, "no settings but the baseline were measured, so there may be a gain; start a new study "+
			"with a larger --budget")
	}
	s.warnOfTrainingChanges(&list)
	s.warnFromProbes(&list, phase)
	s.warnOfOtherJobs(&list)
	s.warnOfLoader(&list, phase)
	if s.Goal == studies.GoalCheapest && 1-s.Best.WaitShare < supply.BusyStep-supply.Indifference {
		list.add(StepStarved, "the answer keeps the step only %.0f%% busy, and nothing that was tried reached %.0f%%; "+
			"give the loader more cores, or --step if it has no step", 100*(1-s.Best.WaitShare), 100*supply.BusyStep)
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

func (s *review) warnOfFailures(list *warningList) {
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
	if failure := s.BaselineFailure(); failure != nil && s.Best != nil {
		list.add(BaselineFailed,
			"your present settings (%s) fail with %s, so there is no gain to report; change them to the answer",
			s.Defaults, failure.Code)
	}
}

func (s *review) warnOfLimits(list *warningList) {
	over := slices.DeleteFunc(s.RuledOut(), func(t studies.Trial) bool { return t.OverLimit == nil })
	if len(over) > 0 {
		fastest := slices.MaxFunc(over, func(a, b studies.Trial) int { return cmp.Compare(a.Rate, b.Rate) })
		list.add(OverLimit,
			"%d of %d trials were over a limit and cannot be the answer. The fastest, at about %.0f samples/s, %s",
			len(over), len(s.Trials), fastest.Rate, s.explainLimit(fastest))
	}
	if s.Best != nil && s.Best.Resources.GPUMemory.Share() > 1-studies.Headroom {
		list.add(GPUNearlyFull, "the job, with your own settings too, %s",
			s.Limits.Explain(string(host.GPUMemory), *s.Best))
	}
}

func (s *review) explainLimit(trial studies.Trial) string {
	return fmt.Sprintf("%s, %s", trial.Config, s.Limits.Explain(trial.OverLimit[0], *s.Summarize(trial.Config, "")))
}

// warnFromProbes passes on the warnings of the probes behind the reported figures.
func (s *review) warnFromProbes(list *warningList, phase string) {
	for _, config := range []probe.Config{s.Best.Config, s.Defaults} {
		for _, warning := range probe.CommonWarnings(s.ProbesOf(config, phase)) {
			list.add(warning.Code, "%s", warning.Message)
		}
	}
}

func (s *review) warnOfOtherJobs(list *warningList) {
	repeated := 0
	for _, trial := range s.Trials {
		if trial.Disturbed {
			repeated++
		}
	}
	for _, trial := range s.Trials {
		if i := slices.IndexFunc(trial.Warnings, func(w probe.Warning) bool {
			return w.Code == probe.OtherStudy
		}); i >= 0 {
			list.add(probe.OtherStudy, "%s", trial.Warnings[i].Message)
		}
	}
	const remedy = "tune while the machine is as busy as it will be during the job"
	if load := s.UsualLoad(s.Trials); load > s.NoticeableLoad() {
		list.add(MachineBusy, "other jobs kept %.1f of %g cores busy; %s", load, s.Host.Cores, remedy)
	} else if repeated > 0 {
		list.add(MachineBusy, "other jobs took cores during %d of %d probes, which were repeated; %s", repeated,
			len(s.Trials), remedy)
	}
}

func (s *review) warnOfRequests(list *warningList) {
	cut := slices.ContainsFunc(s.Trials, func(t studies.Trial) bool { return t.OutOfRequests })
	if s.MaxRequests > 0 && s.Traffic.Requests == 0 {
		list.add(RequestsUnseen, "no request was seen, so --max-requests bounded nothing; the loader's client may be "+
			"native code, or run in spawned workers")
	} else if cut {
		list.add(RequestLimit,
			"--max-requests cut probes short, so their rates are rough; allow more for a surer answer")
	}
}

package live

import (
	"cmp"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	// A diagnosis rests on the profiles of the time that a summary covers, and on this many at least.
	profileAge, leastProfiles = 30 * time.Second, 8
	// A rank is the slow one if its share of waiting is by this much above the others'.
	slowRankLead = 0.1
	mostPasses   = 120
)

type profile struct {
	probe.Stacks
	at time.Time
}

func (l *loader) addProfile(stacks probe.Stacks) {
	l.profiles = append(l.profiles, profile{stacks, time.Now()})
	for len(l.profiles) > leastProfiles && time.Since(l.profiles[0].at) > profileAge {
		l.profiles = l.profiles[1:]
	}
}

// addToPass takes a report that has ended at that age of the job.
func (l *loader) addToPass(number int, age, seconds float64) {
	if n := len(l.passes); n > 0 && l.passes[n-1].Number == number {
		l.passes[n-1].To = age
	} else if number%max(1, l.passStep) == 0 {
		l.passes = append(l.passes, studies.Pass{Number: number, From: max(0, age-seconds), To: age})
	}
	if len(l.passes) > mostPasses {
		l.passStep = 2 * max(1, l.passStep)
		l.passes = slices.DeleteFunc(l.passes, func(p studies.Pass) bool { return p.Number%l.passStep != 0 })
	}
}

// diagnose is about the loader and the rank that have kept the job waiting the longest.
func (n *node) diagnose(study *studies.Study) *studies.Diagnosis {
	l := slices.MaxFunc(n.loaders, func(a, b *loader) int {
		return cmp.Compare(a.control.History.All.Wait, b.control.History.All.Wait)
	})
	subject, all := *study, l.control.History.All
	if all.Samples == 0 {
		return nil
	}
	subject.Ranks = n.ranksOf(l)
	subject.Best, _ = l.control.Summaries(subject.Ranks)
	var stacks []probe.Stacks
	for _, p := range l.profiles {
		stacks = append(stacks, p.Stacks)
	}
	found := probe.ProfileOf(stacks)
	found.PoolShare = all.PoolCPU / max(1e-9, all.CPU)
	subject.Profiled = studies.Profiled{
		Config: subject.Best.Config, Profile: &found, CopiedBytes: n.gauge.mostCopied,
		Persists: l.Found.Settings[probe.PersistentWorkers] == true,
		Ceiling:  subject.Best.Rate / max(1e-3, 1-subject.Best.WaitShare),
	}
	d := advice.Diagnose(&subject)
	if l.Found.Where != study.Live.Where {
		d.Loader = l.Found.Where
	}
	if subject.Best.WaitShare > 1-supply.BusyStep {
		d.SlowRank, d.WorkersRuledOut, d.CacheRuledOut = n.slowRank(l), redact.Text(l.reason), redact.Text(l.uncached)
	}
	return d
}

func (n *node) slowRank(slowest *loader) *studies.SlowRank {
	own, _ := slowest.control.History.Shares()
	next, hasOthers := 0.0, false
	for _, l := range n.loaders {
		if l.Found.Key == slowest.Found.Key && l.PID != slowest.PID {
			share, _ := l.control.History.Shares()
			next, hasOthers = max(next, share), true
		}
	}
	if !hasOthers || own < next+slowRankLead {
		return nil
	}
	return &studies.SlowRank{Rank: slowest.Rank, WaitShare: own, NextWaitShare: next}
}

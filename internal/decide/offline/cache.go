package offline

import (
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// cacheStep probes the answer with the cache, a first epoch and a later one by turns. The other knobs stay as they
// are, since the first epoch still needs them.
func (t *Tuner) cacheStep() *step {
	s, config := t.study, t.study.Best.Config
	probes := &s.Extra.Cache
	if !probes.Config.Same(config) {
		*probes = studies.CacheProbes{}
	}
	// A step that shares its cores with the workers may never wait, and still run far below its ceiling.
	isFed := s.Best.WaitShare <= 1-supply.BusyStep && s.Best.Rate >= supply.BusyStep*s.Profiled.Ceiling
	if !t.subject.Abilities.Cache || isFed || t.isCacheSettled() {
		return nil
	}
	epoch, limit := probe.FirstEpoch, t.left()+t.reserved-t.forSuggestion-cleanUpTime
	if len(probes.First) > len(probes.Later) {
		epoch = probe.LaterEpoch
	} else {
		limit /= 2
	}
	cost := t.restartBetween(t.lastProbed, config) + t.probeCost(config, probe.UsualWindow)
	if limit < cost {
		return nil
	}
	next := t.stageStep(config, probe.Plan{
		MinWindow: probe.UsualWindow, MaxWindow: 2 * probe.UsualWindow, Precision: searchPrecision, Limit: limit,
	})
	next.Request.Epoch, next.Request.Against = epoch, nil
	return next
}

// reserveForCache keeps the time of up to two pairs of probes, out of what the confirmation's usual repeats leave.
func (t *Tuner) reserveForCache() {
	leader := t.leader()
	if leader == nil || !t.subject.Abilities.Cache || t.study.Summarize(leader, "").WaitShare <= 1-supply.BusyStep {
		return
	}
	pair := 2 * t.probeCost(leader, probe.UsualWindow)
	wanted := 2*pair + max(0, explainTime-t.reserved) // the profile comes first, and a short budget has none for it
	if kept := min(wanted, t.left()-usualRepeats*t.pairCost(leader, probe.UsualWindow)); kept > pair {
		t.deadline, t.reserved = t.deadline-kept, t.reserved+kept
	}
}

func (t *Tuner) isCacheSettled() bool {
	probes := t.study.Extra.Cache
	n := len(probes.First)
	switch {
	case n == 0:
		return false
	case probes.First[n-1].Rate == 0 || probes.First[n-1].CacheUse.NeededBytes == 0:
		return true
	case len(probes.Later) < n:
		return false
	case probes.Later[n-1].Rate == 0 || n == usualRepeats:
		return true
	}
	verdict := t.study.CacheSoFar().Gain.Decide(abtest.KnobGain, false)
	return verdict == abtest.Drop || verdict == abtest.Keep && n > 1
}

func (t *Tuner) recordCache(told *step, measurement probe.Measurement) {
	if measurement.CutShort {
		measurement.Rate = 0
	}
	probes := &t.study.Extra.Cache
	switch probes.Config = told.Request.Config; {
	case told.Request.Epoch == probe.FirstEpoch:
		probes.First = append(probes.First, measurement)
	case measurement.RestartSeconds > 0: // the cache has ended with the script, so it must be filled again
		probes.First = probes.First[:len(probes.Later)]
	default:
		probes.Later = append(probes.Later, measurement)
	}
}

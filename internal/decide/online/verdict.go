package online

import (
	"math"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// mostRetries bounds the free repeats of tests that the cache has spoilt, since a knob may change its share too.
const mostRetries = 3

// judge ends the test once it has a verdict.
func (c *Controller) judge(headroom func() Headroom) *Change {
	verdict, after := c.verdict(headroom)
	before, hasGrown := c.test.before.sum(), c.Current.holdsMoreThan(c.Good)
	// A cache only fills, so it may explain a gain and never a loss.
	isSpoilt := after.CacheSaved > 0 && !before.hitsAsOftenAs(after) &&
		(verdict != abtest.Drop || before.CacheSaved < before.CacheStored)
	if verdict == abtest.Open && !(isSpoilt && after.CacheSaved > after.CacheStored && before.CacheSaved == 0) {
		return nil
	}
	if isSpoilt {
		c.test, c.Wanted, c.memory = nil, c.Good, memory{}
		if c.voidTests++; c.voidTests <= mostRetries {
			c.forgetTries()
		} else {
			c.testedAt, c.price = c.now, min(highestPrice, priceFactor*c.price)
		}
		return nil
	}
	if verdict == abtest.Drop && c.Current.Workers > c.Good.Workers && c.since.Validated > 0 {
		if next := c.withKnob(after, headroom().Cores); next != c.Current { // they may be slower only for want of it
			c.test.isKnob, c.Wanted = true, next
			return nil
		}
	}
	isKnob, need := c.test.isKnob, c.test.before.typicalNeed()
	c.test, c.testedAt, c.memory.need = nil, c.now, 0
	// Each turn back raises the price too, so that noise cannot keep it swinging.
	if verdict == abtest.Drop && (!isKnob || hasGrown) || verdict == abtest.Keep && c.hasGrown && !hasGrown && !isKnob {
		c.price = min(highestPrice, priceFactor*c.price)
	}
	if verdict == abtest.Drop {
		after.Settings = c.Current.with(c.Current.Workers, c.Current.Prefetch)
		c.memory.remember(after, c.now+stragglerSeconds*c.price)
		c.Wanted, c.memory.need = c.Good, need
		return nil
	}
	change := &Change{From: c.Good, To: c.Current, Before: before.rate(), After: after.rate()}
	if isKnob { // what was learnt of the workers held without it
		c.memory, c.price = memory{}, firstPrice
	} else if c.hasGrown = hasGrown; c.Good.holdsMoreThan(c.Current) && change.After < abtest.LikelyGain*change.Before {
		change.Cause = "the job is as fast with fewer"
	}
	c.Good = c.Current
	return change
}

// verdict also returns the reports that it rests on.
func (c *Controller) verdict(headroom func() Headroom) (abtest.Verdict, Report) {
	before := c.test.before.sum()
	isSmaller := !c.test.isKnob && c.Good.holdsMoreThan(c.Current)
	// Workers that have delivered nothing did not cause a gain, and no knob of theirs could.
	isIdle := !isSmaller && !c.test.isKnob && c.since.Validated == 0 && c.Current != c.Own
	if verdict := c.earlyVerdict(before); verdict == abtest.Drop || verdict == abtest.Keep && !isSmaller && !isIdle {
		return verdict, c.since
	}
	if _, isQuick := c.recent.latest(quickSeconds, quickReports); !isQuick {
		return abtest.Open, c.since
	}
	// Stragglers are too rare to show in a short look.
	look := max(longSeconds, min(keptSeconds/2, c.memory.stragglers.secondsForSome(before)))
	_, isLast := c.recent.latest(look, longReports)
	after, gain := c.recent.sum(), abtest.Compare(c.test.before.arm(), c.recent.arm())
	was, is := before.observation(), after.observation()
	isAsFast := after.rate() > (1-2*supply.Indifference)*before.rate()
	least := 1 + 2*supply.Indifference
	switch {
	case c.test.isKnob:
		least = abtest.KnobGain
	case isSmaller && c.Current.Workers >= c.Own.Workers:
		keeps := is.Lost() < probe.FedShare || was.Lost() >= probe.FedShare && isAsFast
		return decided(keeps, isLast || !keeps && gain.High < 1/abtest.KnobGain), after
	case isSmaller:
		least = abtest.LikelyGain
	case isIdle || !c.isExplained(after, headroom().Cores):
		return decided(false, isLast), after
	case is.Lost() < was.Lost()/2 && isAsFast && isLast:
		// Another rank may hold the rate back, until it has had its turn.
		return abtest.Keep, after
	}
	verdict := gain.Decide(least, isLast)
	if !isLast && verdict == abtest.Drop {
		return abtest.Open, after
	}
	// A loader that only takes the cores of the loop's other loaders gains nothing.
	return decided(verdict == abtest.Keep && isAsFast, verdict != abtest.Open), after
}

// earlyVerdict goes by all the time since the change. The start of new workers only lowers that rate, since no batch
// lay ready for a step that starved.
func (c *Controller) earlyVerdict(before Report) abtest.Verdict {
	since, workers := c.since, c.Current.Workers
	if since.Batches < max(2, workers) || since.Seconds < quickSeconds {
		return abtest.Open
	}
	gain := before.period() / since.period()
	if c.test.isKnob { // as many as the queues hold may have been loaded before its first batch came
		gain *= max(0, 1-float64(workers*c.Current.Prefetch)/float64(since.Batches))
	}
	// Where typical batches keep up, the luck with stragglers decides so short a look.
	wasShort := before.TypicalLoad > abtest.ClearGain*before.step()*float64(c.Good.Workers)
	if gain > abtest.ClearGain && (wasShort || c.Current.Added != c.Good.Added) {
		return abtest.Keep
	}
	mayBeUnlucky := c.memory.stragglers.isKnown() && c.memory.typical <= abtest.ClearGain*before.TypicalLoad
	suppliesLess := workers > c.Good.Workers &&
		since.perBatch(since.Load)/float64(workers) > abtest.KnobGain*before.period()
	isSlower := since.period() > abtest.ClearGain*before.period() && since.waitShare() > before.waitShare() &&
		since.Batches > 2*workers
	return decided(false, since.Seconds > longSeconds && !mayBeUnlucky && (suppliesLess || isSlower))
}

func decided(keeps, isDecided bool) abtest.Verdict {
	switch {
	case !isDecided:
		return abtest.Open
	case keeps:
		return abtest.Keep
	}
	return abtest.Drop
}

// isExplained reports whether more workers supply more. A few rounds give a rough rate, while the batches' own times
// are many, and show whether the workers only share what there was.
func (c *Controller) isExplained(after Report, cores float64) bool {
	if c.Current.Workers <= c.Good.Workers || c.Current.Added.Persistent {
		return true
	}
	before := c.test.before.sum().observation()
	is := after.observation()
	is.Load *= math.Exp(2 * math.Hypot(before.Error, is.Error))
	is.Error, before.Error = 0, 0
	model := supply.Fit([]supply.Observation{before, is}, cores).WithoutStep()
	return c.Good.Workers == 0 || model.Period(before.Queue) > (1+supply.Indifference)*model.Period(is.Queue)
}

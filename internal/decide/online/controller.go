// Package online is the policy of `run --live`. It fits the supply model to a loader's latest reports, tries the
// settings that the model rates best, and keeps them if an A/B test shows that they pay.
package online

import (
	"cmp"
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

const (
	// A look lasts this long, and holds this many reports.
	quickSeconds, quickReports = 1, 2
	longSeconds, longReports   = 4, 4
	// firstPrice is the seconds that a test is taken to cost. It grows by priceFactor with each that was in vain.
	firstPrice, priceFactor, highestPrice = 0.5, 3, 400
	// otherPace is by what factor the need for workers must change, for all that was learnt to be void.
	otherPace = 1.6
)

// A Change is new settings that stay.
type Change struct {
	From, To Settings
	// Before and After are rates. Cause is "" if it was for the sake of those.
	Before, After float64
	Cause         string
}

// A Controller decides on the settings of one loader of one rank. Its clock is the sum of the reports' times.
type Controller struct {
	bounds Bounds
	// Good is the last that proved itself, Wanted the one to have now, and Current that of the latest report.
	Own, Good, Wanted, Current Settings
	// Tight names a resource that has kept it from growing.
	Tight   string
	History History

	now float64
	// recent holds the latest steady reports under the current settings, and since all of them.
	recent window
	since  Report
	memory memory

	test *test
	// price is what the next test must promise to have saved since testedAt. It backs off tests that do not pay.
	price, testedAt, plannedAt float64
	hasGrown                   bool
	// triedWith holds the workers of each added knob's latest test.
	triedWith map[string]int
	isFrozen  bool
}

// A test compares the settings that are wanted with the good ones, which gave the reports before it.
type test struct {
	before window
	isKnob bool
}

// NewController is for a loader that starts with those settings.
func NewController(own, start Settings, bounds Bounds) *Controller {
	bounds.own = own
	return &Controller{
		bounds: bounds, Own: own, Good: start, Wanted: start, Current: start,
		price: firstPrice, triedWith: map[string]int{},
	}
}

// IsTesting reports whether Wanted has yet to prove itself.
func (c *Controller) IsTesting() bool { return c.test != nil }

// Observe takes the next report, after which Wanted may differ. headroom is called only when it matters.
func (c *Controller) Observe(r Report, headroom func() Headroom) *Change {
	c.now += r.Seconds
	if r.Settings != c.Current {
		c.Current, c.recent, c.since = r.Settings, nil, Report{}
	}
	c.since.add(r)
	c.bounds.EpochBatches = cmp.Or(r.PassBatches, c.bounds.EpochBatches)
	if c.memory.countStragglers(r); r.Steady {
		c.recent = c.recent.with(r)
	}
	c.History.record(r, c)
	isInPlace := c.Current == c.Wanted
	switch {
	case isInPlace && c.Current.holdsMoreThan(c.Own) && headroom().Short != "":
		return c.retreat(headroom().Short)
	case c.isFrozen:
	case c.test != nil && isInPlace:
		return c.judge(headroom)
	case c.test != nil:
		c.await()
	case isInPlace && r.Steady:
		c.plan(headroom)
	}
	return nil
}

// evidence returns the reports that stand for the job's present pace, or nil while that is unclear.
func (c *Controller) evidence() window {
	quick, isQuick := c.recent.latest(quickSeconds, quickReports)
	long, isLong := c.recent.latest(longSeconds, longReports)
	isFirst := c.since.Seconds == c.now && c.since.Seconds >= quickSeconds && c.since.Batches > c.recent[0].Batches
	// One slow report may hold a straggler. A second shows that the data has slowed.
	isSudden := (isQuick || isFirst) && quick.typicalNeed() > abtest.ClearGain*float64(c.Current.Workers) &&
		quick.sum().observation().Lost() > 1-1/abtest.ClearGain
	need := c.recent.typicalNeed()
	longer, isLonger := c.recent.latest(3*longSeconds, 3*longReports)
	switch {
	case isSudden && quick.typicalNeed() > otherPace*otherPace*cmp.Or(c.memory.need, need):
		c.recent, c.memory, c.price = quick[len(quick)/2:], memory{}, firstPrice // the first may be partly from before
		return c.recent
	case isLonger && !areAlike(longer.typicalNeed(), cmp.Or(c.memory.need, need)):
		c.recent, c.memory, c.price = longer[len(longer)/2:], memory{}, firstPrice
	case isLong && (c.memory.need == 0 || c.now < c.testedAt+keptSeconds):
		c.memory.need = need
	}
	if last := long[len(long)-1]; isSudden && !isLong || isLong && last.LongestLoad < stragglerFactor*long.typicalLoad() ||
		isLong && c.memory.stragglers.isKnown() && last.TypicalLoad < otherPace*long.typicalLoad() {
		return c.recent
	}
	return nil
}

func areAlike(need, other float64) bool { return math.Abs(math.Log(need/other)) < math.Log(otherPace) }

func (c *Controller) plan(headroom func() Headroom) {
	if c.now < c.plannedAt+min(quickSeconds, c.now/10) {
		return
	}
	c.plannedAt = c.now
	evidence := c.evidence()
	if evidence == nil {
		return
	}
	seen := evidence.sum()
	lost := seen.observation().Lost()
	if lost < probe.FedShare && !c.Current.holdsMoreThan(c.Own) {
		return
	}
	if lost > 1-1/abtest.KnobGain {
		if next := c.withKnob(seen, headroom().Cores); next != c.Current {
			c.begin(next, test{evidence, true})
			return
		}
	}
	// A test pays if the job lasts about as long again. Fewer workers are worth as much as a small gain.
	next, gain := c.target(seen, headroom())
	if saved := (1 - 1/max(gain, abtest.LikelyGain)) * (c.now - c.testedAt); next != c.Current && saved >= c.price {
		c.begin(next, test{before: evidence})
	}
}

// target returns the settings to try and the gain to expect of them, or the current settings.
func (c *Controller) target(seen Report, headroom Headroom) (next Settings, gain float64) {
	now := seen.observation()
	model := c.memory.fit(seen, c.now, headroom.Cores)
	isFed := now.Lost() < probe.FedShare
	candidates := slices.DeleteFunc(c.bounds.candidates(c.Current, c.mostWorkers(seen, headroom.Cores)), func(s Settings) bool {
		// The job's own are not ours to give back.
		return isFed && (s.holdsMoreThan(c.Current) || s.Workers < c.Own.Workers || s.Added != c.Current.with(s.Workers, 0).Added)
	})
	next = best(model, candidates)
	fits := func(s Settings) bool { return !s.holdsMoreThan(c.Current) || headroom.lacks(s) == "" }
	if !fits(next) {
		c.Tight = headroom.lacks(next)
	}
	candidates = slices.DeleteFunc(candidates, func(s Settings) bool { return !fits(s) })
	if next = best(model, candidates); model.IsWorthTrying(next.queue(), now.Queue) && !c.memory.hasDropped(next, c.now) {
		return next, model.Period(now.Queue) / model.Period(next.queue())
	}
	if now.IsFed() || now.Bottleneck(headroom.Cores) == supply.Cores || c.Current.Workers == 0 {
		return c.Current, 1
	}
	// The step starves, and the model sees no remedy. Idle workers wait behind uneven batches, and busy ones that
	// can be no more may be in each other's way.
	next = c.Current.with(c.Current.Workers, c.bounds.nearest(probe.Prefetch, 2*c.Current.Prefetch))
	if seen.areWorkersBusy() {
		if next = c.Current.with(c.bounds.nearest(probe.Workers, c.Current.Workers/2), c.Current.Prefetch); c.memory.knowsFewer(c.Current) {
			return c.Current, 1
		}
	}
	if !slices.Contains(candidates, next) || c.memory.hasDropped(next, c.now) {
		return c.Current, 1
	}
	return next, 1 + now.Starved()/2
}

// mostWorkers allows a longer leap than a study makes, since each batch's load is known, until that shows contention.
func (c *Controller) mostWorkers(seen Report, cores float64) int {
	for s, o := range c.memory.tried {
		if s.Workers < c.Current.Workers && otherPace*o.Load < seen.perBatch(seen.Load) {
			return 2 * c.Current.Workers
		}
	}
	return supply.MostWorkers(2*c.Current.Workers, cores)
}

// best takes one candidate at least.
func best(model *supply.Model, candidates []Settings) Settings {
	queues := make([]supply.Queue, len(candidates))
	for i, s := range candidates {
		queues[i] = s.queue()
	}
	return candidates[slices.Index(queues, model.Best(queues))]
}

func (c *Controller) begin(next Settings, t test) {
	t.before = slices.Clone(t.before)
	c.test, c.Wanted = &t, next
	c.memory.remember(t.before.sum(), math.Inf(1))
	if c.Current == c.Own {
		c.History.leaveOwn(t.before, c.since)
	}
}

// await keeps a test up to date, since a stream can put it off for a good while.
func (c *Controller) await() {
	whole, isWhole := c.recent.latest(keptSeconds, keptReports)
	isForSpeed := c.test.isKnob || !c.Good.holdsMoreThan(c.Wanted)
	if isWhole && isForSpeed && c.Current == c.Good && whole.sum().observation().Lost() < probe.FedShare {
		c.test, c.Wanted = nil, c.Good
	}
}

func (c *Controller) judge(headroom func() Headroom) *Change {
	verdict, after := c.verdict(headroom)
	if verdict == abtest.Open {
		return nil
	}
	before, hasGrown := c.test.before.sum(), c.Current.holdsMoreThan(c.Good)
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
	// The start of new workers only lowers this rate, since no batch lay ready for a step that starved.
	if sinceGain := before.period() / c.since.period(); c.since.Batches >= max(2, c.Current.Workers) && c.since.Seconds > quickSeconds {
		// Where typical batches keep up, the luck with stragglers decides so short a look.
		wasShort := before.TypicalLoad > abtest.ClearGain*before.step()*float64(c.Good.Workers) || c.Current.Added != c.Good.Added
		isSlower := c.memory.typical > abtest.ClearGain*before.TypicalLoad
		if sinceGain > abtest.ClearGain && wasShort && !isSmaller && !isIdle {
			return abtest.Keep, c.since
		}
		suppliesLess := c.since.perBatch(c.since.Load) > abtest.KnobGain*before.period()*float64(c.Current.Workers)
		isWorse := sinceGain < 1/abtest.ClearGain && c.since.waitShare() > before.waitShare()
		if c.since.Seconds > longSeconds && (suppliesLess && c.Current.Workers > c.Good.Workers || isWorse && c.since.Batches > 2*c.Current.Workers) &&
			(isSlower || !c.memory.stragglers.isKnown()) {
			return abtest.Drop, c.since
		}
	}
	if _, isQuick := c.recent.latest(quickSeconds, quickReports); !isQuick {
		return abtest.Open, c.since
	}
	// Stragglers are too rare to show in a short look.
	_, isLast := c.recent.latest(max(longSeconds, min(keptSeconds/2, c.memory.stragglers.secondsForSome(before))), longReports)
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
	case is.Lost() < was.Lost()/2 && isAsFast && isLast: // another rank may hold the rate back, until it has had its turn
		return abtest.Keep, after
	}
	verdict := gain.Decide(least, isLast)
	if !isLast && verdict == abtest.Drop {
		return abtest.Open, after
	}
	// A loader that only takes the cores of the loop's other loaders gains nothing.
	return decided(verdict == abtest.Keep && isAsFast, verdict != abtest.Open), after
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

// retreat gives up the deep queues and half of the workers at once.
func (c *Controller) retreat(resource string) *Change {
	next, most := c.Own, -1
	for _, s := range c.bounds.candidates(c.Current, c.Current.Workers) {
		isHalf := s.Workers >= c.Own.Workers && s.Workers <= max(c.Own.Workers, c.Current.Workers/2)
		if isHalf && c.Current.holdsMoreThan(s) && s.Added == c.Current.with(s.Workers, 0).Added &&
			s.Workers > most {
			next, most = s, s.Workers
		}
	}
	change := &Change{From: c.Current, To: next, Cause: resource + " is running short"}
	c.test, c.Good, c.Wanted = nil, next, next
	c.testedAt, c.price = c.now, min(highestPrice, max(keptSeconds, priceFactor*c.price))
	return change
}

// Lost says that the loader has left some settings by itself. The knobs that it has dropped are never tried again.
func (c *Controller) Lost(lost, fallback Settings) {
	c.Good.Added = fallback.Added
	c.test, c.Wanted = nil, c.Good
	for knob := range lost.Added.Config() {
		c.triedWith[knob] = math.MaxInt
	}
	c.bounds.CanPersist = c.bounds.CanPersist && !lost.Added.Persistent
}

// Freeze ends the tuning, at the job's own settings.
func (c *Controller) Freeze() {
	c.test, c.Good, c.Wanted, c.isFrozen = nil, c.Own, c.Own, true
}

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
	voidTests                  int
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
	last, typical := long[len(long)-1], long.typicalLoad()
	isCalm := last.LongestLoad < stragglerFactor*typical
	if c.memory.stragglers.isKnown() {
		isCalm = isCalm || last.TypicalLoad < otherPace*typical
	}
	if isSudden && !isLong || isLong && isCalm {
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
	candidates := c.bounds.candidates(c.Current, c.mostWorkers(seen, headroom.Cores))
	if isFed { // only what feedtune has added is given back
		candidates = slices.DeleteFunc(candidates, func(s Settings) bool {
			return s.holdsMoreThan(c.Current) || s.Workers < c.Own.Workers || !s.keepsKnobsOf(c.Current)
		})
	}
	next = best(model, candidates)
	fits := func(s Settings) bool { return !s.holdsMoreThan(c.Current) || headroom.lacks(s) == "" }
	if !fits(next) {
		c.Tight = headroom.lacks(next)
	}
	candidates = slices.DeleteFunc(candidates, func(s Settings) bool { return !fits(s) })
	next = best(model, candidates)
	if model.IsWorthTrying(next.queue(), now.Queue) && !c.memory.hasDropped(next, c.now) {
		return next, model.Period(now.Queue) / model.Period(next.queue())
	}
	if now.IsFed() || now.Bottleneck(headroom.Cores) == supply.Cores || c.Current.Workers == 0 {
		return c.Current, 1
	}
	// The step starves, and the model sees no remedy. Idle workers wait behind uneven batches, and busy ones that
	// can be no more may be in each other's way.
	next = c.Current.with(c.Current.Workers, c.bounds.nearest(probe.Prefetch, 2*c.Current.Prefetch))
	if seen.areWorkersBusy() {
		if c.memory.knowsFewer(c.Current) {
			return c.Current, 1
		}
		next = c.Current.with(c.bounds.nearest(probe.Workers, c.Current.Workers/2), c.Current.Prefetch)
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

// retreat gives up the deep queues and half of the workers at once.
func (c *Controller) retreat(resource string) *Change {
	next, most := c.Own, -1
	for _, s := range c.bounds.candidates(c.Current, c.Current.Workers) {
		isHalf := s.Workers >= c.Own.Workers && s.Workers <= max(c.Own.Workers, c.Current.Workers/2)
		if isHalf && c.Current.holdsMoreThan(s) && s.keepsKnobsOf(c.Current) &&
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

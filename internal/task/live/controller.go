package live

import (
	"cmp"
	"math"
	"slices"
)

const (
	// fedShare is the wait from which a step counts as starved.
	fedShare = 0.04
	// From suddenShare on, a quick look is evidence enough.
	suddenShare = 0.25
	// A look lasts this long, and holds this many reports.
	quickSeconds, quickReports = 1, 2
	longSeconds, longReports   = 4, 4
	// calmSeconds is how long a step must have been fed before workers are given back.
	calmSeconds = 10
	// A move that did not pay rests for firstRest, and three times as long each further time.
	firstRest, longestRest = 30, 3600
	// otherWorld is by what factor the need for workers must change, for all moves to be worth a try again.
	otherWorld = 1.6
	// leastGain is what a move must bring. loadSpread is the assumed spread of the log of a batch's time.
	leastGain, loadSpread = 0.04, 0.2
	// knobGain is what an added knob must bring.
	knobGain = 1.12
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
	// Good is the last that proved itself, and Wanted the one to have now.
	Own, Good, Wanted Settings
	// OwnWindow is how the job's own settings did when they were last left.
	OwnWindow window
	// Tight names a resource that has kept it from growing.
	Tight string

	current Settings
	now     float64
	recent  window
	// since holds all the reports under the current settings, and calm those since the step last starved.
	since, calm Report

	trial *trial
	rests [moves]rest
	// need is the typical one when the moves were put to rest. It is refined until needUntil.
	need, needUntil float64
	// isContended says that the last workers added have slowed the others down.
	isContended bool
	// tooMany is a number of workers that was slower than fewer, or 0.
	tooMany int
	// triedWith holds the workers of each added knob's latest try.
	triedWith map[string]int
	isFrozen  bool
}

type trial struct {
	move   move
	before window
}

type rest struct {
	until, length float64
	misses        int
}

// NewController is for a loader that starts with those settings.
func NewController(own, start Settings, bounds Bounds) *Controller {
	bounds.own = own
	return &Controller{bounds: bounds, Own: own, Good: start, Wanted: start, current: start, triedWith: map[string]int{}}
}

// Observe takes the next report, after which Wanted may differ. room is called only when it matters.
func (c *Controller) Observe(r Report, room func() Room) *Change {
	c.now += r.Seconds
	if r.Settings != c.current {
		c.current, c.recent, c.since, c.calm = r.Settings, nil, Report{}, Report{}
	}
	c.since.add(r)
	if r.Steady {
		c.recent = c.recent.with(r)
		c.calm.add(r)
	}
	isInPlace := c.current == c.Wanted
	switch {
	case isInPlace && c.current.Workers > c.Own.Workers && room().Short != "":
		return c.retreat(room().Short)
	case c.isFrozen:
	case c.trial != nil && c.trial.move == deeperQueues && c.hasSlowedSince(c.trial.before):
		c.trial, c.Wanted = nil, c.Good
		c.plan(room)
	case c.trial != nil && isInPlace:
		return c.judge(room)
	case c.trial != nil:
		c.await()
	case isInPlace && r.Steady:
		c.plan(room)
	}
	return nil
}

func (c *Controller) plan(room func() Room) {
	quick, isQuick := c.recent.latest(quickSeconds, quickReports)
	long, isLong := c.recent.latest(longSeconds, longReports)
	if !isQuick {
		return
	}
	isSudden := quick.sum().starvedShare() > suddenShare && quick.typicalNeed() > float64(c.current.Workers)
	evidence := long
	if isSudden {
		evidence = quick
	} else if !isLong || !areAlike(long[len(long)-1:].typicalNeed(), long.typicalNeed()) {
		return // the next report tells a straggler from data that has slowed
	}
	if isLong {
		c.watchNeed(long)
	}
	before := evidence
	if areAlike(evidence.typicalNeed(), c.recent.typicalNeed()) {
		before = c.recent
	}
	seen := evidence.sum()
	isStarved := seen.starvedShare() > fedShare
	if !isStarved && couldKnobPay(seen) { // no worker can speed up the receiving of ready batches
		c.try(addKnob, before, seen, room)
	}
	switch {
	case isStarved:
		c.calm = Report{}
		promising := movesWhenStarved(seen, isLong)
		slices.SortStableFunc(promising, func(a, b move) int { return cmp.Compare(c.rests[a].misses, c.rests[b].misses) })
		if isSudden && c.current.Workers > 1 && len(quick) == quickReports { // the first may be partly from before the data slowed
			seen = quick[1]
		}
		for _, m := range promising {
			c.try(m, before, seen, room)
		}
	case c.calm.Seconds > calmSeconds:
		c.try(giveBack, long, c.calm, room)
		if c.calm.Seconds > max(6*calmSeconds, c.rests[giveBack].length) { // what is long past says little
			c.calm = long.sum()
		}
	}
}

func areAlike(need, other float64) bool { return math.Abs(math.Log(need/other)) < math.Log(otherWorld) }

func (c *Controller) hasSlowedSince(before window) bool {
	quick, isQuick := c.recent.latest(quickSeconds, quickReports)
	return isQuick && quick.typicalNeed() > max(otherWorld*before.typicalNeed(), float64(c.current.Workers))
}

// watchNeed ends all rests if the job has become another one.
func (c *Controller) watchNeed(long window) {
	if c.need > 0 && !areAlike(long.typicalNeed(), c.need) {
		c.recent, c.needUntil, c.tooMany, c.isContended = long, c.now+keptSeconds, 0, false
		for i := range c.rests {
			c.rests[i].until, c.rests[i].misses = 0, 0
		}
	}
	if c.now < c.needUntil {
		c.need = c.recent.typicalNeed()
	}
}

// try begins a trial of a move, unless one has begun or the move is out of the question.
func (c *Controller) try(m move, before window, seen Report, room func() Room) {
	if c.trial != nil || c.now < c.rests[m].until {
		return
	}
	if next := c.target(m, seen, room); next != c.current {
		c.trial, c.Wanted = &trial{m, slices.Clone(before)}, next
		if c.current == c.Own {
			c.OwnWindow = c.trial.before
		}
	}
}

// await keeps a trial up to date, since a stream can put it off for a good while.
func (c *Controller) await() {
	whole, isWhole := c.recent.latest(keptSeconds, keptReports)
	if c.current != c.Good || !isWhole || c.trial.move == giveBack {
		return
	}
	if seen := whole.sum(); seen.starvedShare() < fedShare && (c.trial.move != addKnob || !couldKnobPay(seen)) {
		c.trial, c.Wanted = nil, c.Good
	}
}

func (c *Controller) judge(room func() Room) *Change {
	keeps, after, isKnown := c.verdict()
	if !isKnown {
		return nil
	}
	// Workers that have delivered nothing did not cause a gain, and no knob of theirs could.
	if m := c.trial.move; (m == moreWorkers || m == deeperQueues) && c.since.Validated == 0 &&
		c.current.Workers >= c.Own.Workers && c.current != c.Own {
		return c.settle(false, after)
	}
	// New workers may be slower only for want of a knob.
	if !keeps && (c.trial.move == moreWorkers || c.trial.move == addKnob && c.current.Workers != c.Good.Workers) {
		if next := c.withKnob(after, room().Cores); next != c.current {
			c.trial.move, c.Wanted = addKnob, next
			return nil
		}
		c.trial.move = moreWorkers
	}
	return c.settle(keeps, after)
}

// verdict says whether the trial's settings should stay, once that is known.
func (c *Controller) verdict() (keeps bool, after Report, isKnown bool) {
	m, before := c.trial.move, c.trial.before.sum()
	// New workers deliver what has piled up, so their start can only flatter them.
	if c.since.Batches > 2*c.current.Workers && c.since.Seconds > longSeconds && c.since.waitShare() > suddenShare && c.since.rate() < 0.6*before.rate() {
		return false, c.since, true
	}
	if _, isQuick := c.recent.latest(quickSeconds, quickReports); !isQuick {
		return false, after, false
	}
	after = c.recent.sum()
	// A few rounds give a rough rate. The batches' own times are many, and show whether the workers only share what there was.
	gain, supplied := after.rate()/before.rate(), after.supply()/before.supply()
	doubt := 2 * loadSpread * math.Sqrt(1/float64(before.Batches)+1/float64(after.Batches))
	suppliesMore := m == deeperQueues || m == addKnob || math.Log(supplied) > leastGain+doubt
	switch _, isLong := c.recent.latest(longSeconds, longReports); {
	case m == giveBack && after.starvedShare() > suddenShare:
		return false, after, true
	case m != giveBack && gain > 1.3 && suppliesMore:
		return true, after, true
	case !isLong:
		return false, after, false
	case m == addKnob:
		return gain > knobGain, after, true
	case m == giveBack:
		return after.starvedShare() < fedShare, after, true
	case m == deeperQueues && gain < 1 && after.Seconds < keptSeconds/2:
		return false, after, false
	case m == deeperQueues: // stragglers are too rare to show its gain soon, and it can hardly do harm
		return gain > 0.8, after, true
	case m == fewerWorkers && c.current.Workers < c.Own.Workers:
		return min(gain, supplied) > 1+leastGain, after, true
	case m == fewerWorkers:
		return supplied > 1-leastGain/2 && gain > 0.9, after, true
	}
	// Another rank or loader may hold the rate back, until it has had its turn.
	isBetterFed := after.starvedShare() < before.starvedShare()/2 && gain > 1-leastGain
	return suppliesMore && (gain > 1+leastGain || isBetterFed), after, true
}

func (c *Controller) settle(keeps bool, after Report) *Change {
	m, before := c.trial.move, c.trial.before
	c.trial, c.needUntil = nil, c.now+keptSeconds
	if m == moreWorkers && len(c.recent) > 0 {
		c.isContended = c.isContended || c.recent.typicalNeed() > otherWorld*before.typicalNeed()
	}
	if !keeps {
		c.Wanted, c.need = c.Good, before.typicalNeed()
		c.rests[m].misses++
		if isLoss := after.rate() < 0.9*before.sum().rate(); m == moreWorkers && isLoss && c.current.Workers > 2*max(1, c.Good.Workers) {
			c.tooMany = c.current.Workers // the best may lie between
		} else if m != addKnob {
			c.putToRest(m, firstRest)
		}
		return nil
	}
	change := &Change{From: c.Good, To: c.current, Before: before.sum().rate(), After: after.rate()}
	c.Good, c.need = c.current, c.recent.typicalNeed()
	// Each turn makes the next one wait longer, so that noise cannot keep it swinging.
	switch m {
	case giveBack:
		change.Cause = "the step stays fed with fewer"
	case addKnob: // what was learnt of the workers held without it
		c.rests, c.tooMany, c.isContended = [moves]rest{}, 0, false
	case fewerWorkers:
		c.putToRest(moreWorkers, firstRest)
	case deeperQueues:
		change.Cause = "single slow batches held the others up"
		c.putToRest(giveBack, calmSeconds)
	default:
		c.putToRest(giveBack, calmSeconds)
		c.putToRest(fewerWorkers, calmSeconds)
	}
	return change
}

func (c *Controller) putToRest(m move, least float64) {
	length := min(longestRest, max(least, 3*c.rests[m].length))
	c.rests[m].until, c.rests[m].length = c.now+length, length
}

// retreat gives up half of the workers at once.
func (c *Controller) retreat(resource string) *Change {
	lanes := max(1, c.Own.Workers)
	workers := max(c.Own.Workers, c.current.Workers/2/lanes*lanes)
	change := &Change{From: c.current, To: c.current.with(workers, c.Own.Prefetch), Cause: resource + " is running short"}
	c.trial, c.Good, c.Wanted = nil, change.To, change.To
	c.putToRest(moreWorkers, firstRest)
	c.putToRest(deeperQueues, firstRest)
	return change
}

// Lost says that the loader has left some settings by itself. The knobs that it has dropped are never tried again.
func (c *Controller) Lost(lost, fallback Settings) {
	c.Good.Added = fallback.Added
	c.trial, c.Wanted = nil, c.Good
	for knob := range lost.Added.config() {
		c.triedWith[knob] = math.MaxInt
	}
}

// Freeze ends the tuning, at the job's own settings.
func (c *Controller) Freeze() {
	c.trial, c.Good, c.Wanted, c.isFrozen = nil, c.Own, c.Own, true
}

// couldKnobPay reports whether an end to all of the loop's waiting would bring the gain that a knob must show.
func couldKnobPay(seen Report) bool { return seen.waitShare() > 1-1/knobGain }

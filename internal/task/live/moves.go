package live

import (
	"math"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

type move int

const (
	moreWorkers move = iota
	deeperQueues
	// fewerWorkers is for a step that starves although they are many, and giveBack for one that is fed.
	fewerWorkers
	giveBack
	addKnob
	moves
)

const (
	// margin is the supply over the step's appetite, which evens out the batches' times.
	margin = 1.15
	// The workers grow at most by growthFactor at once, or to leastLeap.
	growthFactor, leastLeap = 8, 16
	// Unless the user says otherwise, these are the most.
	usualMostWorkers, usualMostPrefetch = 128, 16
	saturatedShare                      = 0.85
)

// Bounds are what the user and the data allow.
type Bounds struct {
	// Specs holds the ranges that the user gave.
	Specs map[string]studies.Spec
	// EpochBatches is 0 if it is not known.
	EpochBatches int
	// Offers names the extra knobs that the loader takes. Tensors is how many a batch has.
	Offers  []string
	Tensors int
	// A Stream's workers run as far ahead as they can. FixedWorkers leaves only the extra knobs.
	Stream, FixedWorkers bool

	own Settings
}

// isPossible reports whether the agent can give a loader that value. The job's own workers stay: they can
// take turns, or each can have as many of ours as the others.
func (b Bounds) isPossible(knob string, value int) bool {
	lanes := b.own.Workers
	if knob == probe.Prefetch {
		return !b.Stream || value == b.own.Prefetch
	}
	return value == lanes || !b.FixedWorkers && (lanes == 0 || value > 0 && (value < lanes || value%lanes == 0))
}

func (b Bounds) allows(knob string, value int) bool {
	if !b.isPossible(knob, value) {
		return false
	}
	if spec, given := b.Specs[knob]; given {
		return spec.Allows(value)
	}
	return value <= map[string]int{probe.Workers: usualMostWorkers, probe.Prefetch: usualMostPrefetch}[knob]
}

// nearest returns the least value from wanted on that is allowed, or else the greatest, or -1.
func (b Bounds) nearest(knob string, wanted int) int {
	const farthest = 4096
	found := -1
	for value := 0; value <= farthest && found < wanted; value++ {
		if b.allows(knob, value) {
			found = value
		}
	}
	return found
}

// movesWhenStarved lists them, the most promising first.
func movesWhenStarved(seen Report, isLong bool) []move {
	switch {
	case !isLong:
		return []move{addKnob, moreWorkers}
	case seen.areWorkersBusy():
		return []move{addKnob, moreWorkers, fewerWorkers}
	}
	return []move{addKnob, deeperQueues, moreWorkers, fewerWorkers} // they idle behind a straggler
}

// enough returns the workers that would feed the step, or fill the cores.
func enough(seen Report, cores float64) int {
	period := max(seen.step(), seen.perBatch(seen.CPU)/cores)
	return int(math.Ceil(min(math.MaxInt16, margin*seen.perBatch(seen.Load)/period)))
}

// target returns the settings to which a move leads, or the current ones if it leads nowhere.
func (c *Controller) target(m move, seen Report, room func() Room) Settings {
	workers, prefetch := c.current.Workers, c.current.Prefetch
	if m == giveBack && workers <= c.Own.Workers { // the job's own are not ours to give
		return c.current
	}
	cores := room().Cores
	isCrowded := seen.CPU > saturatedShare*cores*seen.Seconds && float64(workers) >= cores
	switch {
	case m == addKnob:
		return c.withKnob(seen, cores)
	case m == moreWorkers && !isCrowded && c.isContended:
		return c.grown(workers+1+workers/4, room())
	case m == moreWorkers && !isCrowded:
		return c.grown(min(max(enough(seen, cores), workers+1+workers/4), max(leastLeap, growthFactor*workers)), room())
	case m == deeperQueues && workers > 0:
		if next := c.current.with(workers, c.bounds.nearest(probe.Prefetch, 2*prefetch)); next.Prefetch > prefetch && c.fits(next, room()) {
			return next
		}
	case m == fewerWorkers && isCrowded:
		return c.shrunk(int(math.Ceil(max(cores, min(1.5*cores, float64(workers)/2)))), workers-1, room())
	case m == fewerWorkers && c.isContended && workers > max(2, 2*c.Own.Workers):
		return c.shrunk(workers/2, workers-1, room())
	case m == giveBack && c.Own.Workers == 0 && seen.Load < fedShare/2*seen.Seconds:
		return c.shrunk(0, workers-1, room())
	case m == giveBack:
		return c.shrunk(max(c.Own.Workers, enough(seen, cores)), 3*workers/4, room())
	}
	return c.current
}

// grown returns as many of the wanted workers as may be had.
func (c *Controller) grown(wanted int, room Room) Settings {
	now := c.current.Workers
	most := math.MaxInt
	if c.bounds.EpochBatches > 0 { // more would start for a batch or two
		most = max(1, c.bounds.EpochBatches/3)
	}
	if c.tooMany > now {
		most = min(most, int(math.Sqrt(float64(max(1, now)*c.tooMany))))
	}
	prefetch := c.bounds.nearest(probe.Prefetch, c.current.Prefetch)
	for workers := min(most, c.bounds.nearest(probe.Workers, wanted)); workers > now; workers-- {
		if next := c.current.with(workers, prefetch); c.bounds.allows(probe.Workers, workers) && c.fits(next, room) {
			return next
		}
	}
	return c.current
}

func (c *Controller) shrunk(wanted, most int, room Room) Settings {
	next := c.current.with(c.bounds.nearest(probe.Workers, wanted), c.current.Prefetch)
	if wanted == c.Own.Workers && next.Workers == wanted {
		next = c.current.with(c.Own.Workers, c.Own.Prefetch)
	}
	if next.Workers < wanted || next.Workers > most || room.lacks(next) != "" {
		return c.current
	}
	return next
}

func (c *Controller) fits(next Settings, room Room) bool {
	lacking := room.lacks(next)
	if lacking != "" {
		c.Tight = lacking
	}
	return lacking == ""
}

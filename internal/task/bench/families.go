package bench

import (
	"math"
	"math/rand/v2"
)

// A setting is a configuration in doublings: log2 of each knob, with 0 workers at -0.5.
type setting struct{ workers, prefetch, batch, buffer float64 }

// A shape gives log(rate) up to a constant.
type shape func(setting) float64

// A family draws shapes of one kind. Where the optimum lies is drawn too, and
// does not follow from the cores.
type family struct {
	name, about string
	draw        func(d dice) shape
}

var families = []family{
	{"interior", "an optimum inside the range of every knob", interior},
	{"cliff", "more is better until the queues outgrow the memory", cliff},
	{"plateau", "a broad flat top, where the step is the limit", plateau},
	{"interacting", "the best value of each knob depends on another", interacting},
	{"inverse", "few workers and small batches are best", inverse},
	{"large", "over 10,000 points, with an optimum inside", func(d dice) shape {
		return blend(interior(d), interacting(d))
	}},
	{"noisy", "an optimum inside, under noise of 20%", interior},
	{"flat", "no knob has any effect", func(dice) shape { return func(setting) float64 { return 0 } }},
	{"stragglers", "heavy-tailed batch times, which deep queues hide", stragglers},
	{"latency", "workers mostly wait, so the best count is far above the cores", latency},
}

type dice struct{ *rand.Rand }

func (d dice) between(low, high float64) float64 { return low + (high-low)*d.Float64() }

// hill falls off by a random steepness on each side of a peak, and flattens far from it.
func (d dice) hill(peak float64) func(float64) float64 {
	left, right := d.between(0.04, 0.16), d.between(0.04, 0.16)
	return func(x float64) float64 {
		steepness := right
		if x < peak {
			steepness = left
		}
		return -math.Log1p(steepness * (x - peak) * (x - peak))
	}
}

// scaling grows with the workers up to a knee, and loses fall for each doubling past it.
func scaling(workers, knee, fall float64) float64 {
	return -math.Log1p(math.Exp2(3*(knee-workers)))/3 - fall*max(0, workers-knee)
}

// levelling has diminishing returns: it is half-way up at half.
func levelling(x, half float64) float64 { return -math.Log1p(math.Exp2(half - x)) }

func interior(d dice) shape {
	knee, fall := d.between(1.5, 4.2), d.between(0.15, 0.45)
	prefetch, batch, buffer := d.hill(d.between(0.8, 2.2)), d.hill(d.between(4, 7)), d.hill(d.between(17, 21))
	return func(s setting) float64 {
		return scaling(s.workers, knee, fall) + prefetch(s.prefetch) + batch(s.batch) + buffer(s.buffer)
	}
}

func cliff(d dice) shape {
	knee, edge, drop := d.between(2.5, 4.5), d.between(9.2, 12.2), d.between(0.5, 1.4)
	prefetch, batch, buffer := d.between(-3, -1), d.between(2.5, 5), d.between(14, 17)
	return func(s setting) float64 {
		value := scaling(s.workers, knee, 0) + levelling(s.prefetch, prefetch) + levelling(s.batch, batch) +
			levelling(s.buffer, buffer)
		if s.workers+s.prefetch+s.batch > edge {
			value -= drop
		}
		return value
	}
}

func plateau(d dice) shape {
	knee, batch, buffer := d.between(1.5, 4), d.between(2, 4.5), d.between(14, 17.5)
	return func(s setting) float64 {
		return min(0,
			(s.workers-knee)*math.Ln2+levelling(s.batch, batch)+levelling(s.buffer, buffer)+levelling(s.prefetch, -2))
	}
}

func interacting(d dice) shape {
	knee, fall := d.between(2, 4.2), d.between(0.1, 0.3)
	size := d.between(4.2, 6.8)
	inFlight, perSample := d.hill(knee+d.between(0.5, 2.5)), d.hill(d.between(17, 21)-size)
	perRound, batch := d.hill(knee+size), d.hill(size)
	return func(s setting) float64 {
		return scaling(s.workers, knee, fall) + inFlight(s.workers+s.prefetch) + perSample(s.buffer-s.batch) +
			perRound(s.workers+s.batch) + batch(s.batch)/2
	}
}

func inverse(d dice) shape {
	knee, fall := d.between(0.3, 1.8), d.between(0.2, 0.5)
	prefetch, batch, buffer := d.hill(d.between(-0.5, 1)), d.hill(d.between(3, 4.5)), d.hill(d.between(15.5, 18))
	return func(s setting) float64 {
		return scaling(s.workers, knee, fall) + prefetch(s.prefetch) + batch(s.batch) + buffer(s.buffer)
	}
}

func stragglers(d dice) shape {
	knee, fall, depth := d.between(2.5, 4.5), d.between(0.05, 0.3), d.between(-1, 1)
	batch, buffer := d.hill(d.between(4, 7)), d.hill(d.between(17, 21))
	return func(s setting) float64 {
		return scaling(s.workers, knee, fall) + levelling(s.prefetch, depth) + batch(s.batch) + buffer(s.buffer)
	}
}

func latency(d dice) shape {
	knee, fall := d.between(4.8, 6.5), d.between(0.1, 0.4)
	prefetch, batch, buffer := d.between(-4, -2), d.hill(d.between(3, 6)), d.between(15, 19)
	return func(s setting) float64 {
		return scaling(s.workers, knee, fall) + levelling(s.prefetch, prefetch) + batch(s.batch) +
			levelling(s.buffer, buffer)
	}
}

func blend(a, b shape) shape { return func(s setting) float64 { return (a(s) + b(s)) / 2 } }

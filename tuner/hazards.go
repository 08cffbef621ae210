package tuner

import (
	"cmp"
	"math"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// hazards estimates the chance that a point fails or breaks a limit. That is kept
// apart from the rate's model, where a failure would hide the peak at its edge.
type hazards struct {
	grid      *grid
	forecasts []forecast
	regions   []region
	// unstartable holds the points whose workers could not start.
	unstartable []point
	mostWorkers float64
}

// A region is the guesses at what lies around one bad trial.
type region struct {
	borders []border
	// certainty is below 1 while the trial may have been a fluke.
	certainty float64
}

// A border is the guess that trouble begins somewhere between two levels.
type border struct {
	level                int
	safe, unsafe, weight float64
}

// sizeLevels is how many of a point's levels are sizes, along which shortages grow.
const sizeLevels = 9

// levels returns every quantity that trouble could follow from.
func (g *grid) levels(p point) []float64 {
	l := g.load(p)
	workers := math.Log2(1 + g.number(p, probe.Workers, 0))
	if l.inProcess {
		l.prefetch = 0
	}
	levels := []float64{
		workers, l.prefetch, l.batch, l.buffer, l.inFlight(),
		workers + l.prefetch, workers + l.batch, workers + l.buffer, l.prefetch + l.batch,
	}
	for i, knob := range g.wide {
		if n, ok := asNumber(knob.Values[p[i]]); ok {
			levels = append(levels, -math.Asinh(n))
			if !slices.Contains(probe.StandardKnobs(), knob.Name) {
				levels = append(levels, math.Asinh(n))
			}
		} else if levels = append(levels, math.NaN()); !slices.Contains(probe.StandardKnobs(), knob.Name) {
			levels = append(levels, math.NaN())
		}
	}
	return levels
}

func newHazards(g *grid, trials []Trial) *hazards {
	h := &hazards{grid: g, forecasts: newForecasts(g, trials), mostWorkers: float64(cmp.Or(mostUsefulWorkers(g.space, trials), math.MaxInt32))}
	bad := ruledOut(trials)
	done := map[string]bool{}
	for _, trial := range bad {
		switch kind, workers := trial.trouble(), float64(trial.Config.Int(probe.Workers)); {
		case trial.Wrong == TooFewShards:
		case kind == DuplicateSamples: // only about this many workers had samples of their own
			h.mostWorkers = min(h.mostWorkers, workers-1, max(1, math.Ceil(1.3*workers*trial.Fingerprints.DistinctShare())))
		case kind == probe.WorkerStart:
			h.unstartable = append(h.unstartable, g.locate(trial.Config))
		case !done[kind]:
			done[kind] = true
			h.addRegions(trials, slices.DeleteFunc(slices.Clone(bad), func(t Trial) bool { return t.trouble() != kind }))
		}
	}
	return h
}

// addRegions takes the bad trials of one kind.
func (h *hazards) addRegions(trials, bad []Trial) {
	var safe, unsafe []point
	for _, trial := range bad {
		if p := h.grid.locate(trial.Config); !slices.ContainsFunc(unsafe, equalTo(p)) {
			unsafe = append(unsafe, p)
		}
	}
	for _, trial := range trials {
		if p := h.grid.locate(trial.Config); trial.usable() && !slices.ContainsFunc(unsafe, equalTo(p)) && !slices.Contains(trial.OverLimit, bad[0].trouble()) {
			safe = append(safe, p)
		}
	}
	bySize := bad[0].Error == nil || bad[0].Error.IsShortage()
	certainty := 1.0
	if !bySize {
		certainty = []float64{0.7, 0.92, 1}[min(2, len(unsafe)-1)]
	}
	for _, p := range unsafe {
		h.regions = append(h.regions, region{h.bordersOf(p, safe, unsafe, bySize), certainty})
	}
}

func equalTo(p point) func(point) bool { return func(q point) bool { return slices.Equal(p, q) } }

// bordersOf returns the borders that part p from every safe point. One that explains more bad trials weighs more.
func (h *hazards) bordersOf(p point, safe, unsafe []point, bySize bool) (borders []border) {
	if len(safe) == 0 {
		safe = []point{make(point, len(p))} // the smallest values are the best hope
	}
	highest := h.grid.levels(safe[0])
	for _, q := range safe {
		for i, level := range h.grid.levels(q) {
			highest[i] = max(highest[i], level)
		}
	}
	var ofUnsafe [][]float64
	for _, q := range unsafe {
		ofUnsafe = append(ofUnsafe, h.grid.levels(q))
	}
	for i, level := range h.grid.levels(p) {
		if !(level > highest[i]+1e-9) {
			continue
		}
		b := border{level: i, safe: highest[i], unsafe: level, weight: 1}
		if i >= sizeLevels {
			b.weight = map[bool]float64{true: 0.05, false: 0.5}[bySize]
		}
		for _, levels := range ofUnsafe {
			if levels[i] > b.safe+1e-9 {
				b.unsafe, b.weight = min(b.unsafe, levels[i]), 6*b.weight
			}
		}
		borders = append(borders, b)
	}
	return append(borders, h.culpritsOf(p, safe, unsafe)...)
}

// culpritsOf guesses that one value of a knob is at fault, such as pin_memory=true.
// Such a border has a negative level: -1 for the first knob.
func (h *hazards) culpritsOf(p point, safe, unsafe []point) (borders []border) {
	for knob, index := range p {
		shares := func(q point) bool { return q[knob] == index }
		if slices.ContainsFunc(safe, shares) {
			continue
		}
		b := border{level: -1 - knob, unsafe: float64(index), weight: 1}
		if _, isNumber := asNumber(h.grid.wide[knob].Values[index]); isNumber {
			b.weight = 0.01
		}
		for _, q := range unsafe {
			if shares(q) {
				b.weight *= 6
			}
		}
		borders = append(borders, b)
	}
	return borders
}

// chance returns how likely a probe of p is to be wasted.
func (h *hazards) chance(p point) float64 {
	if h.grid.number(p, probe.Workers, 0) > h.mostWorkers || slices.ContainsFunc(h.unstartable, func(q point) bool { return h.startsAlike(p, q) }) {
		return 1
	}
	chance := 0.0
	for _, f := range h.forecasts {
		chance = max(chance, f.chanceOver(h.grid.needTerms(p)))
	}
	if len(h.regions) == 0 {
		return chance
	}
	levels := h.grid.levels(p)
	for _, r := range h.regions {
		var past, total float64
		for _, b := range r.borders {
			if total += b.weight; b.level >= 0 {
				past += b.weight * b.share(levels[b.level])
			} else if float64(p[-1-b.level]) == b.unsafe {
				past += b.weight
			}
		}
		chance = max(chance, r.certainty*past/max(total, 1e-9))
	}
	return chance
}

// share is the chance that a level lies past the border.
func (b border) share(level float64) float64 {
	if math.IsNaN(level) {
		return 0
	}
	return min(1, max(0, (level-b.safe)/(b.unsafe-b.safe)))
}

// startsAlike reports whether p has workers that start as those of q do.
func (h *hazards) startsAlike(p, q point) bool {
	for i, knob := range h.grid.wide {
		_, isWord := knob.Values[p[i]].(string)
		if _, isOtherWord := knob.Values[q[i]].(string); (isWord || isOtherWord) && p[i] != q[i] {
			return false
		}
	}
	return h.grid.number(p, probe.Workers, 0) > 0
}

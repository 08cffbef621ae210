package search

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// feasibility estimates the chance that a point fails or breaks a limit. That is kept
// apart from the rate's model, where a failure would hide the peak at its edge.
type feasibility struct {
	grid        *Grid
	usageModels []usageModel
	regions     []region
	// unstartable holds the points whose workers could not start.
	unstartable []point
	mostWorkers float64
	excludes    func(probe.Config) bool
}

// A region is the guesses at what lies around one bad trial.
type region struct {
	boundaries []boundary
	// certainty is below 1 while the trial may have been a fluke.
	certainty float64
}

// A boundary is the guess that trouble begins somewhere between two levels.
type boundary struct {
	level                int
	safe, unsafe, weight float64
}

// sizeLevels is how many of a point's levels are sizes, along which shortages grow.
const sizeLevels = 9

// levels returns every quantity that trouble could follow from.
func (g *Grid) levels(p point) []float64 {
	l := g.logKnobs(p)
	workers := math.Log2(1 + g.number(p, probe.RoleParallelism, 0))
	if l.inProcess {
		l.prefetch = 0
	}
	levels := []float64{
		workers, l.prefetch, l.batch, l.buffer, l.inFlight(),
		workers + l.prefetch, workers + l.batch, workers + l.buffer, l.prefetch + l.batch,
	}
	for i, knob := range g.wide {
		level := math.NaN()
		if n, ok := Number(knob.Values[p[i]]); ok {
			level = math.Asinh(n)
		}
		levels = append(levels, -level)
		if knob.Role == probe.RoleOpaque { // the others are among the sizes
			levels = append(levels, level)
		}
	}
	return levels
}

func newFeasibility(problem Problem, history History) *feasibility {
	g, trials := problem.Grid, history.Trials
	f := &feasibility{
		grid: g, usageModels: newUsageModels(g, trials, problem.MostShare), mostWorkers: history.MostWorkers,
		excludes: history.Excludes,
	}
	bad := slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool { return !t.RuledOut })
	done := map[string]bool{}
	for _, trial := range bad {
		switch kind := trial.Trouble; {
		case trial.Explained:
		case kind == probe.WorkerStart:
			f.unstartable = append(f.unstartable, g.locate(trial.Config))
		case !done[kind]:
			done[kind] = true
			f.addRegions(trials, slices.DeleteFunc(slices.Clone(bad), func(t Trial) bool { return t.Trouble != kind }))
		}
	}
	return f
}

// addRegions takes the bad trials of one kind.
func (f *feasibility) addRegions(trials, bad []Trial) {
	var safe, unsafe []point
	for _, trial := range bad {
		if p := f.grid.locate(trial.Config); !slices.ContainsFunc(unsafe, equalTo(p)) {
			unsafe = append(unsafe, p)
		}
	}
	for _, trial := range trials {
		if p := f.grid.locate(trial.Config); trial.Usable && !slices.ContainsFunc(unsafe, equalTo(p)) &&
			!slices.Contains(trial.OverLimit, bad[0].Trouble) {
			safe = append(safe, p)
		}
	}
	bySize := bad[0].Error == nil || bad[0].Error.IsShortage()
	certainty := 1.0
	if !bySize {
		certainty = []float64{0.7, 0.92, 1}[min(2, len(unsafe)-1)]
	}
	for _, p := range unsafe {
		f.regions = append(f.regions, region{f.boundariesOf(p, safe, unsafe, bySize), certainty})
	}
}

func equalTo(p point) func(point) bool { return func(q point) bool { return slices.Equal(p, q) } }

// boundariesOf returns the boundaries that part p from every safe point. One that explains more bad trials weighs more.
func (f *feasibility) boundariesOf(p point, safe, unsafe []point, bySize bool) (boundaries []boundary) {
	if len(safe) == 0 {
		safe = []point{make(point, len(p))} // the smallest values are the best hope
	}
	highest := f.grid.levels(safe[0])
	for _, q := range safe {
		for i, level := range f.grid.levels(q) {
			highest[i] = max(highest[i], level)
		}
	}
	var ofUnsafe [][]float64
	for _, q := range unsafe {
		ofUnsafe = append(ofUnsafe, f.grid.levels(q))
	}
	for i, level := range f.grid.levels(p) {
		if !(level > highest[i]+1e-9) {
			continue
		}
		b := boundary{level: i, safe: highest[i], unsafe: level, weight: 1}
		if i >= sizeLevels && bySize {
			b.weight = 0.05
		} else if i >= sizeLevels {
			b.weight = 0.5
		}
		for _, levels := range ofUnsafe {
			if levels[i] > b.safe+1e-9 {
				b.unsafe, b.weight = min(b.unsafe, levels[i]), 6*b.weight
			}
		}
		boundaries = append(boundaries, b)
	}
	return append(boundaries, f.suspectValues(p, safe, unsafe)...)
}

// suspectValues guesses that one value of a knob is at fault, such as pin_memory=true.
// Such a boundary has a negative level: -1 for the first knob.
func (f *feasibility) suspectValues(p point, safe, unsafe []point) (boundaries []boundary) {
	for knob, index := range p {
		shares := func(q point) bool { return q[knob] == index }
		if slices.ContainsFunc(safe, shares) {
			continue
		}
		b := boundary{level: -1 - knob, unsafe: float64(index), weight: 1}
		if _, isNumber := Number(f.grid.wide[knob].Values[index]); isNumber {
			b.weight = 0.01
		}
		for _, q := range unsafe {
			if shares(q) {
				b.weight *= 6
			}
		}
		boundaries = append(boundaries, b)
	}
	return boundaries
}

// chance returns how likely a probe of p is to be wasted.
func (f *feasibility) chance(p point) float64 {
	if f.grid.number(p, probe.RoleParallelism, 0) > f.mostWorkers ||
		slices.ContainsFunc(f.unstartable, func(q point) bool { return f.startsAlike(p, q) }) {
		return 1
	}
	if f.excludes != nil && f.excludes(f.grid.config(p)) {
		return 1
	}
	chance := 0.0
	for _, usage := range f.usageModels {
		chance = max(chance, usage.chanceOver(f.grid.usageTerms(p)))
	}
	if len(f.regions) == 0 {
		return chance
	}
	levels := f.grid.levels(p)
	for _, r := range f.regions {
		var past, total float64
		for _, b := range r.boundaries {
			total += b.weight
			if b.level >= 0 {
				past += b.weight * b.share(levels[b.level])
			} else if float64(p[-1-b.level]) == b.unsafe {
				past += b.weight
			}
		}
		chance = max(chance, r.certainty*past/max(total, 1e-9))
	}
	return chance
}

// share is the chance that a level lies past the boundary.
func (b boundary) share(level float64) float64 {
	if math.IsNaN(level) {
		return 0
	}
	return min(1, max(0, (level-b.safe)/(b.unsafe-b.safe)))
}

// startsAlike reports whether p has workers that start as those of q do.
func (f *feasibility) startsAlike(p, q point) bool {
	for i, knob := range f.grid.wide {
		_, isWord := knob.Values[p[i]].(string)
		if _, isOtherWord := knob.Values[q[i]].(string); (isWord || isOtherWord) && p[i] != q[i] {
			return false
		}
	}
	return f.grid.number(p, probe.RoleParallelism, 0) > 0
}

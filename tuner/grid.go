package tuner

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search/gp"
)

// A grid is a Space as the search sees it.
type grid struct {
	space Space
	// wide is the space plus the baseline's values, which may lie outside it.
	// They come last, so a point in the space has the same indexes in both.
	wide Space
	// idle holds the index that a knob takes when there are no workers, or -1.
	idle      []int
	noWorkers int
	workers   int
}

func newGrid(space Space, baseline probe.Config) *grid {
	g := &grid{space: space, workers: space.find(probe.Workers), noWorkers: -1}
	if g.workers >= 0 {
		g.noWorkers = slices.Index(space[g.workers].Values, 0)
	}
	for _, knob := range space {
		values := knob.Values
		if value, ok := baseline[knob.Name]; ok && !slices.Contains(values, value) {
			values = append(slices.Clone(values), value)
		}
		g.wide = append(g.wide, Knob{knob.Name, values})
		idle := -1
		switch knob.Name {
		case probe.Prefetch:
			idle = max(0, slices.Index(knob.Values, baseline[knob.Name]))
		case probe.PersistentWorkers:
			idle = max(0, slices.Index(knob.Values, false))
		}
		g.idle = append(g.idle, idle)
	}
	return g
}

// canonical merges, in place, the points that differ only in knobs which do
// nothing without workers.
func (g *grid) canonical(p point) point {
	if g.noWorkers >= 0 && p[g.workers] == g.noWorkers {
		for i, index := range g.idle {
			if index >= 0 {
				p[i] = index
			}
		}
	}
	return p
}

// locate returns the canonical point of a configuration in the wide space.
func (g *grid) locate(config probe.Config) point { return g.canonical(g.wide.locate(config)) }

func (g *grid) inside(p point) bool {
	for i, knob := range g.space {
		if p[i] < 0 || p[i] >= len(knob.Values) {
			return false
		}
	}
	return true
}

func (g *grid) key(p point) int {
	key := 0
	for i, knob := range g.wide {
		key = key*len(knob.Values) + p[i]
	}
	return key
}

// at returns the nth combination, which may not be canonical.
func (g *grid) at(n int) point {
	p := make(point, len(g.space))
	for i, knob := range slices.Backward(g.space) {
		p[i], n = n%len(knob.Values), n/len(knob.Values)
	}
	return p
}

func (g *grid) isCanonical(p point) bool { return slices.Equal(p, g.canonical(slices.Clone(p))) }

func (g *grid) all() []point {
	var points []point
	for n := range g.space.Size() {
		if p := g.at(n); g.isCanonical(p) {
			points = append(points, p)
		}
	}
	return points
}

func (g *grid) random(rng *rand.Rand) point { return g.canonical(g.at(rng.IntN(g.space.Size()))) }

// with returns a copy of p in which one knob is changed.
func (g *grid) with(p point, knob, index int) point {
	q := slices.Clone(p)
	q[knob] = index
	return g.canonical(q)
}

// number returns a standard knob's value at p, or fallback if there is no such knob.
func (g *grid) number(p point, name string, fallback float64) float64 {
	if i := g.wide.find(name); i >= 0 {
		if n, ok := asNumber(g.wide[i].Values[p[i]]); ok {
			return n
		}
	}
	return fallback
}

// axes places the values in doublings, since a loader feels ratios and not differences.
func (g *grid) axes() []gp.Axis {
	axes := make([]gp.Axis, len(g.wide))
	for i, knob := range g.wide {
		numbers := make([]float64, len(knob.Values))
		for j, value := range knob.Values {
			var ok bool
			numbers[j], ok = asNumber(value)
			axes[i].Unordered = axes[i].Unordered || !ok
		}
		axes[i].Positions = positions(knob.Name, numbers)
	}
	return axes
}

// widestAxis caps an axis's span, in doublings: a knob with a huge range varies more slowly.
const widestAxis = 6

func positions(name string, numbers []float64) []float64 {
	lowest := slices.Min(numbers)
	placed := make([]float64, len(numbers))
	for i, n := range numbers {
		switch {
		case name == probe.Workers || lowest == 0:
			placed[i] = math.Log2(1 + n)
		case lowest > 0:
			placed[i] = math.Log2(n)
		default:
			placed[i] = n
		}
	}
	span := slices.Max(placed) - slices.Min(placed)
	wanted := min(span, widestAxis)
	if !slices.Contains(probe.StandardKnobs(), name) {
		wanted = 4 // its unit is unknown
	}
	for i := range placed {
		placed[i] *= wanted / max(span, 1e-12)
	}
	return placed
}

func asNumber(value any) (float64, bool) {
	switch v := value.(type) {
	case int:
		return float64(v), true
	case float64:
		return v, true
	}
	return 0, false
}

// nearest returns the point of the space that is closest to config. Knobs that
// config lacks follow fallback.
func (g *grid) nearest(config, fallback probe.Config) point {
	p := make(point, len(g.space))
	for i, knob := range g.space {
		wanted, ok := config[knob.Name]
		if !ok {
			wanted = fallback[knob.Name]
		}
		distance := func(value any) float64 {
			a, aOK := asNumber(value)
			b, bOK := asNumber(wanted)
			if value != wanted && (!aOK || !bOK) {
				return math.Inf(1)
			}
			return math.Abs(math.Asinh(a) - math.Asinh(b))
		}
		for j, value := range knob.Values {
			if distance(value) < distance(knob.Values[p[i]]) {
				p[i] = j
			}
		}
	}
	return g.canonical(p)
}

package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/search/gp"
	"github.com/feedtune/feedtune/probe"
)

// A Knob is one setting, with the values that it may take.
type Knob struct {
	*probe.Traits
	Values probe.Values
}

// A point holds, for each knob, an index into its values.
type point = []int

// A Grid is every combination of its knobs' values.
type Grid struct {
	space []Knob
	size  int
	// wide is the space plus the baseline's values, which may lie outside it.
	// They come last, so a point in the space has the same indexes in both.
	wide []Knob
	// byRole holds the place of the knob that has each role, or -1.
	byRole [probe.RoleBuffer + 1]int
	// noWorkers is the index of 0 workers, and idle the one that each knob then takes. Both may be -1.
	noWorkers int
	idle      []int
}

// NewGrid returns the grid of a space. The baseline may be nil.
func NewGrid(space []Knob, baseline probe.Config) *Grid {
	g := &Grid{space: space, size: 1, noWorkers: -1}
	for role := range g.byRole {
		g.byRole[role] = slices.IndexFunc(space, func(k Knob) bool { return k.Role == probe.Role(role) })
	}
	if workers := g.byRole[probe.RoleParallelism]; workers >= 0 {
		g.noWorkers = slices.Index(space[workers].Values, 0)
	}
	for _, knob := range space {
		g.size *= len(knob.Values)
		g.idle = append(g.idle, idleIndex(knob, baseline))
		if value, ok := baseline[knob.Name]; ok && !slices.Contains(knob.Values, value) {
			knob.Values = append(slices.Clone(knob.Values), value)
		}
		g.wide = append(g.wide, knob)
	}
	return g
}

// idleIndex prefers the value that PyTorch accepts without workers, and then the baseline's.
func idleIndex(knob Knob, baseline probe.Config) int {
	if !(probe.Config{probe.Workers: 0}).IsIdle(knob.Name) {
		return -1
	}
	if unset := slices.Index(knob.Values, knob.Unset); unset >= 0 {
		return unset
	}
	return max(0, slices.Index(knob.Values, baseline[knob.Name]))
}

// canonical merges, in place, the points that differ only in knobs which do
// nothing without workers.
func (g *Grid) canonical(p point) point {
	if g.noWorkers >= 0 && p[g.byRole[probe.RoleParallelism]] == g.noWorkers {
		for i, index := range g.idle {
			if index >= 0 {
				p[i] = index
			}
		}
	}
	return p
}

// locate returns the canonical point of a configuration in the wide space. A value that is not there gives -1.
func (g *Grid) locate(config probe.Config) point {
	p := make(point, len(g.wide))
	for i := range g.wide {
		p[i] = slices.Index(g.wide[i].Values, config[g.wide[i].Name])
	}
	return g.canonical(p)
}

// config returns nil for no point.
func (g *Grid) config(p point) probe.Config {
	if p == nil {
		return nil
	}
	config := make(probe.Config, len(p))
	for i := range g.wide {
		config[g.wide[i].Name] = g.wide[i].Values[p[i]]
	}
	return config
}

// Contains reports whether a configuration is in the space, or runs as one that is.
func (g *Grid) Contains(config probe.Config) bool { return g.inside(g.locate(config)) }

// Configs returns every distinct configuration, with the last knob changing fastest.
func (g *Grid) Configs() (configs []probe.Config) {
	for _, p := range g.all() {
		configs = append(configs, g.config(p))
	}
	return configs
}

func (g *Grid) inside(p point) bool {
	for i, knob := range g.space {
		if p[i] < 0 || p[i] >= len(knob.Values) {
			return false
		}
	}
	return true
}

func (g *Grid) key(p point) int {
	key := 0
	for i, knob := range g.wide {
		key = key*len(knob.Values) + p[i]
	}
	return key
}

// at returns the nth combination, which may not be canonical.
func (g *Grid) at(n int) point {
	p := make(point, len(g.space))
	for i, knob := range slices.Backward(g.space) {
		p[i], n = n%len(knob.Values), n/len(knob.Values)
	}
	return p
}

func (g *Grid) isCanonical(p point) bool { return slices.Equal(p, g.canonical(slices.Clone(p))) }

func (g *Grid) all() []point {
	var points []point
	for n := range g.size {
		if p := g.at(n); g.isCanonical(p) {
			points = append(points, p)
		}
	}
	return points
}

func (g *Grid) random(rng *rand.Rand) point { return g.canonical(g.at(rng.IntN(g.size))) }

// with returns a copy of p in which one knob is changed.
func (g *Grid) with(p point, knob, index int) point {
	q := slices.Clone(p)
	q[knob] = index
	return g.canonical(q)
}

// number returns the value at p of the knob with a role, or fallback if there is no such knob.
func (g *Grid) number(p point, role probe.Role, fallback float64) float64 {
	if i := g.byRole[role]; i >= 0 {
		if n, ok := Number(g.wide[i].Values[p[i]]); ok {
			return n
		}
	}
	return fallback
}

// axes places the values in doublings, since a loader feels ratios and not differences.
func (g *Grid) axes() []gp.Axis {
	axes := make([]gp.Axis, len(g.wide))
	for i, knob := range g.wide {
		numbers := make([]float64, len(knob.Values))
		for j, value := range knob.Values {
			var ok bool
			numbers[j], ok = Number(value)
			axes[i].Unordered = axes[i].Unordered || !ok
		}
		// A variable that is unset has a default of its own, and that must not cost its many numbers their order.
		if unset := slices.Index(knob.Values, nil); unset >= manyValues && axes[i].Unordered &&
			areNumbers(knob.Values[:unset]) && unset == len(numbers)-1 {
			numbers[unset], axes[i].Unordered = numbers[unset/2], false
		}
		axes[i].Positions = positions(knob.Role, numbers)
	}
	return axes
}

const manyValues = 5

func areNumbers(values probe.Values) bool {
	return !slices.ContainsFunc(values, func(value any) bool { _, ok := Number(value); return !ok })
}

// widestAxis caps an axis's span, in doublings: a knob with a huge range varies more slowly.
const widestAxis = 6

func positions(role probe.Role, numbers []float64) []float64 {
	lowest := slices.Min(numbers)
	placed := make([]float64, len(numbers))
	for i, n := range numbers {
		switch {
		case role == probe.RoleParallelism || lowest == 0:
			placed[i] = math.Log2(1 + n)
		case lowest > 0:
			placed[i] = math.Log2(n)
		default:
			placed[i] = n
		}
	}
	span := slices.Max(placed) - slices.Min(placed)
	wanted := min(span, widestAxis)
	if role == probe.RoleOpaque {
		wanted = 4 // its unit is unknown
	}
	for i := range placed {
		placed[i] *= wanted / max(span, 1e-12)
	}
	return placed
}

// Number returns a value that is an int or a float64.
func Number(value any) (float64, bool) {
	switch v := value.(type) {
	case int:
		return float64(v), true
	case float64:
		return v, true
	}
	return 0, false
}

// Nearest is the configuration of the space that is closest to config. Knobs that config lacks follow fallback.
func (g *Grid) Nearest(config, fallback probe.Config) probe.Config {
	return g.config(g.nearest(config, fallback))
}

// nearest returns the point of Nearest.
func (g *Grid) nearest(config, fallback probe.Config) point {
	p := make(point, len(g.space))
	for i, knob := range g.space {
		wanted, ok := config[knob.Name]
		if !ok {
			wanted = fallback[knob.Name]
		}
		distance := func(value any) float64 {
			a, aOK := Number(value)
			b, bOK := Number(wanted)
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

package online

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/supply"
)

const (
	// A straggler takes this many times as long as a typical batch.
	stragglerFactor = 4
	// The stragglers of a job fade from its model over this time.
	stragglerSeconds = 300
)

// A memory holds what a controller has learnt at the job's present pace.
type memory struct {
	// need is the workers that would feed the step at that pace, or 0.
	need       float64
	tried      map[Settings]outcome
	stragglers tally
	// typical is the latest load that was no straggler's.
	typical float64
}

// An outcome is what some settings gave. Those that were dropped get another test from the time until on.
type outcome struct {
	supply.Observation
	until float64
}

// A tally counts stragglers, their excess time, and all the batches.
type tally struct{ count, seconds, batches float64 }

func (m *memory) countStragglers(r Report) {
	t, kept := &m.stragglers, math.Exp(-r.Seconds/stragglerSeconds)
	t.count, t.seconds, t.batches = kept*t.count, kept*t.seconds, kept*t.batches+float64(r.Batches)
	if m.typical = cmp.Or(m.typical, r.TypicalLoad); r.Batches > 2 {
		m.typical = r.TypicalLoad
	}
	if r.LongestLoad > stragglerFactor*m.typical {
		t.count, t.seconds = t.count+1, t.seconds+r.LongestLoad-m.typical
	}
	m.typical = min(r.TypicalLoad, otherPace*m.typical)
}

func (t tally) isKnown() bool { return t.count > 1 }

// secondsForSome returns how long a loader that runs as in the report takes to meet several, or 0.
func (t tally) secondsForSome(r Report) float64 {
	if !t.isKnown() {
		return 0
	}
	return longReports * r.period() * t.batches / t.count
}

func (m *memory) remember(r Report, until float64) {
	if m.tried == nil {
		m.tried = map[Settings]outcome{}
	}
	m.tried[r.Settings] = outcome{r.observation(), until}
}

func (m *memory) hasDropped(s Settings, now float64) bool {
	o, isKnown := m.tried[s]
	return isKnown && now < o.until && !math.IsInf(o.until, 1)
}

func (m *memory) knowsFewer(than Settings) bool {
	for s := range m.tried {
		if s.Workers < than.Workers {
			return true
		}
	}
	return false
}

// fit takes the step from the latest reports, and the contention from the earlier settings too. Their loads are
// taken to have drifted as that of the present settings has.
func (m *memory) fit(seen Report, now, cores float64) *supply.Model {
	latest := seen.observation()
	observations, drift := []supply.Observation{latest}, 1.0
	if earlier, isKnown := m.tried[seen.Settings]; isKnown {
		drift = latest.Load / earlier.Load
	}
	maps.DeleteFunc(m.tried, func(_ Settings, o outcome) bool { return now >= o.until })
	for s, o := range m.tried {
		if s != seen.Settings && s.Added.knobs() == seen.Settings.with(s.Workers, 0).Added.knobs() {
			o.Load, o.Period = drift*o.Load, math.Inf(1)
			observations = append(observations, o.Observation)
		}
	}
	slices.SortFunc(observations, func(a, b supply.Observation) int { return cmp.Compare(a.Load, b.Load) })
	var stragglers supply.Stragglers
	if t := m.stragglers; t.isKnown() {
		stragglers = supply.Stragglers{
			Seconds: t.seconds / t.count, PerSample: t.count / t.batches, Load: seen.TypicalLoad, Batch: 1,
		}
		for i := range observations { // the model adds the stragglers itself
			observations[i].Load = max(min(seen.TypicalLoad, observations[i].Load),
				observations[i].Load-t.seconds/t.batches)
		}
	}
	model := supply.Fit(observations, cores)
	model.Stragglers = stragglers
	return model
}

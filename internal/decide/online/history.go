package online

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// A job of any length has at most this many moments in its timeline.
const mostMoments = 240

// A History keeps what one loader of one rank has done.
type History struct {
	// All is the sum of its reports.
	All Report
	// EarlierRate is that of the job's own settings in an earlier study, or 0.
	EarlierRate float64
	// Clock returns the job's age. Without it, that is the sum of the reports' times.
	Clock func() float64

	moments []moment
	// span is the seconds that a moment is to last. It doubles as the job goes on.
	span float64
	// good is how the settings that have proved themselves do, and own how the job's did when they were last left.
	good, own stretch
	ownSum    Report
	// cached is how the job does while the cache spares more work than it stores.
	cached stretch
	// uncached is the sum of the reports under the job's own settings, before the cache was in use.
	uncached Report
	// saved is by the own settings' measured rate and by the batches' present times, whichever is less, and
	// savedByLoads by those times alone.
	saved, savedByLoads float64
}

type moment struct {
	Report
	end   float64
	isTry bool
}

// A stretch is the latest steady reports under one setting, and the sum of all under it.
type stretch struct {
	steady window
	all    Report
}

// sum charges the steady reports their share of the stalls that long passes begin with.
func (s stretch) sum() Report {
	if s.steady == nil {
		return s.all
	}
	total := s.steady.sum()
	stall := max(0, s.all.perBatch(s.all.Starting)*float64(total.Batches)-total.Starting)
	total.Seconds, total.Wait, total.Starting = total.Seconds+stall, total.Wait+stall, total.Starting+stall
	return total
}

// leaveOwn takes no measure once the cache is in use, which the plain job would not have.
func (h *History) leaveOwn(steady window, all Report) {
	if h.All.usesCache() {
		return
	}
	h.own, h.ownSum = stretch{steady, all}, steady.sum()
}

func (h *History) record(r Report, c *Controller) {
	if !h.All.usesCache() && r.Settings == c.Own {
		switch {
		case r.usesCache() && h.uncached.Batches > 0:
			h.leaveOwn(window{h.uncached}, h.uncached)
		case r.Steady && !h.uncached.Steady: // the workers' start would be a large part of so few batches
			h.uncached = r
		case !r.usesCache() && r.Steady == h.uncached.Steady:
			h.uncached.add(r)
		}
	}
	h.All.add(r)
	h.countSaving(r, c)
	// The few batches since a test may be those that had piled up.
	if r.Settings == c.Good &&
		(h.good.all.Settings != c.Good || c.since.Seconds >= min(longSeconds, h.good.all.Seconds)) {
		h.good = stretch{c.recent, c.since}
	}
	if r.CacheSaved > r.CacheStored {
		if h.cached.all.Settings != r.Settings && r.Settings == c.Good {
			h.cached = stretch{}
		}
		if h.cached.all.add(r); r.Steady {
			h.cached.steady = h.cached.steady.with(r)
		}
	}
	h.span = max(1, h.span)
	if n := len(h.moments); n == 0 || h.moments[n-1].Seconds >= h.span || h.moments[n-1].Settings != r.Settings {
		h.moments = append(h.moments, moment{})
	}
	last := &h.moments[len(h.moments)-1]
	last.add(r)
	last.isTry = r.Settings != c.Good
	if last.end = c.now; h.Clock != nil {
		last.end = h.Clock()
	}
	if len(h.moments) > mostMoments {
		h.halve()
	}
}

func (h *History) halve() {
	var merged []moment
	for pair := range slices.Chunk(h.moments, 2) {
		if len(pair) == 2 {
			pair[0].add(pair[1].Report)
			pair[0].end, pair[0].isTry = pair[1].end, pair[1].isTry
		}
		merged = append(merged, pair[0])
	}
	h.moments, h.span = merged, 2*h.span
}

// OwnRate returns that of the job's own settings when they were last measured, or 0.
func (h *History) OwnRate() float64 {
	if h.own.steady != nil {
		return h.ownSum.rate()
	}
	return h.EarlierRate
}

// countSaving charges all the time under other settings, that of tests which were dropped too.
func (h *History) countSaving(r Report, c *Controller) {
	if r.Settings == c.Own && !h.All.usesCache() || h.OwnRate() == 0 && h.All.ReadAheadFiles == 0 {
		return
	}
	took, steps := r.Seconds-r.Others, r.Seconds-r.Others-r.Wait
	load := r.Load + r.CacheSaved
	expected := steps + load
	if c.Own.Workers > 0 {
		expected = max(steps, load/float64(c.Own.Workers))
	}
	if h.OwnRate() == 0 { // the files were read ahead from the first batch on
		h.saved += expected - took
		return
	}
	measured := float64(r.Samples) / h.OwnRate() * (1 - h.ownSum.Others/max(instant, h.ownSum.Seconds))
	if r.Settings.Added != c.Own.Added || h.ownSum.Starting > 0 {
		expected = max(expected, measured) // a knob changes the batches' times, and they leave out the starts of passes
	}
	h.saved += min(measured, expected) - took
	h.savedByLoads += expected - took
}

// Saved returns the seconds that the job would have taken longer with its own settings. That is unknown if their
// measured rate says that time was lost, while the batches' times say that the data has only become slower.
func (h *History) Saved() (seconds float64, isKnown bool) {
	return h.saved, h.saved >= -(1-supply.BusyStep)*h.All.Seconds || h.savedByLoads <= 0
}

// Timeline returns the moments of that many ranks.
func (h *History) Timeline(ranks int) []studies.Moment {
	timeline := make([]studies.Moment, len(h.moments))
	for i, m := range h.moments {
		timeline[i] = studies.Moment{
			Seconds: m.end, Rate: float64(ranks) * m.rate(), WaitShare: m.waitShare(), Config: m.Settings.Config(),
			IsTry: m.isTry,
		}
	}
	return timeline
}

// Shares returns those of all the time that the loop has waited, and that it has waited for passes to start.
func (h *History) Shares() (waiting, starting float64) {
	return h.All.waitShare(), h.All.Starting / max(instant, h.All.Seconds)
}

// Summaries returns the figures of the good settings and, if they were measured, of the job's own.
func (c *Controller) Summaries(ranks int) (good, own *probe.Summary) {
	h, latest := &c.History, c.History.good
	if isOther := latest.all.Settings != c.Good || latest.all.Batches == 0; isOther && c.Current == c.Good {
		latest = stretch{c.recent, c.since}
	} else if isOther {
		latest = stretch{all: h.All}
	}
	if sum := latest.sum(); h.cached.sum().rate() > sum.rate() && (sum.CacheStored > 0 || sum.CacheSaved == 0) {
		latest = h.cached // a short job's latest reports still hold its first epoch
	}
	switch good = latest.summary(c.Good, ranks); {
	case c.Good == c.Own && h.All.CacheSaved == 0:
		return good, good
	case h.own.steady != nil:
		return good, h.own.summary(c.Own, ranks)
	}
	return good, nil
}

func (s stretch) summary(settings Settings, ranks int) *probe.Summary {
	total, spread := s.sum(), abtest.ClearGain
	if len(s.steady) > 1 {
		spread = math.Sqrt(s.steady.arm().Rate().Width())
	}
	rate, seen := float64(ranks)*total.rate(), total.observation()
	return &probe.Summary{
		Config: settings.Config(), Rate: rate, Low: rate / spread, High: rate * spread,
		Probes: len(s.steady), WaitShare: total.waitShare(),
		Cores:      float64(ranks) * total.CPU / max(instant, total.Seconds),
		StartShare: total.Starting / max(instant, total.Seconds), HandoverShare: seen.Receiving / seen.Period,
	}
}

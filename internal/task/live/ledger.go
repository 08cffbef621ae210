package live

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// A job of any length has at most this many moments in its timeline, and this many of its latest changes.
const mostMoments, mostChanges = 240, 100

// A ledger keeps what one loader of one rank has done.
type ledger struct {
	moments []moment
	// span is the seconds that a moment is to last. It doubles as the job goes on.
	span    float64
	changes []studies.LiveChange
	all     Report
	// ofGood is the latest window of the settings that have proved themselves.
	ofGood window
	// earlierRate is that of the job's own settings in an earlier study, or 0.
	earlierRate, saved float64
}

type moment struct {
	Report
	end float64
}

func (l *ledger) record(r Report, at float64, c *Controller) {
	l.all.add(r)
	l.saved += l.savedBy(r, c)
	if r.Settings == c.Good && len(c.recent) > 0 {
		l.ofGood = c.recent
	}
	l.span = max(1, l.span)
	if n := len(l.moments); n == 0 || l.moments[n-1].Seconds >= l.span || l.moments[n-1].Settings != r.Settings {
		l.moments = append(l.moments, moment{})
	}
	last := &l.moments[len(l.moments)-1]
	last.add(r)
	last.end = at
	if len(l.moments) > mostMoments {
		l.halve()
	}
}

func (l *ledger) halve() {
	var merged []moment
	for pair := range slices.Chunk(l.moments, 2) {
		if len(pair) == 2 {
			pair[0].add(pair[1].Report)
			pair[0].end = pair[1].end
		}
		merged = append(merged, pair[0])
	}
	l.moments, l.span = merged, 2*l.span
}

func (l *ledger) note(change studies.LiveChange) {
	l.changes = append(l.changes[max(0, len(l.changes)+1-mostChanges):], change)
}

func (l *ledger) ownRate(c *Controller) float64 {
	if c.OwnWindow != nil {
		return c.OwnWindow.sum().rate()
	}
	return l.earlierRate
}

// savedBy counts what the job's own settings were measured to take, but no more than the batches' present times allow.
func (l *ledger) savedBy(r Report, c *Controller) float64 {
	rate := l.ownRate(c)
	if r.Settings == c.Own || rate == 0 {
		return 0
	}
	steps := r.Seconds - r.Wait
	expected := steps + r.Load
	if c.Own.Workers > 0 {
		expected = max(steps, r.Load/float64(c.Own.Workers))
	}
	measured := float64(r.Samples) / rate
	if r.Settings.Added != c.Own.Added { // a knob changes the batches' times, so they bound nothing
		expected = max(expected, measured)
	}
	// If the data has become slower since, that is no loss of ours.
	return max(min(measured, expected), min(expected, r.Seconds)) - r.Seconds
}

func (l *ledger) timeline(ranks int) []studies.Moment {
	timeline := make([]studies.Moment, len(l.moments))
	for i, m := range l.moments {
		timeline[i] = studies.Moment{Seconds: m.end, Rate: float64(ranks) * m.rate(), WaitShare: m.waitShare(), Config: m.Settings.config()}
	}
	return timeline
}

// summaryOf takes its interval from a few equal stretches of the window. With only one, it says nothing.
func summaryOf(config probe.Config, w window, ranks int) *probe.Summary {
	const stretches, unknown = 8, 1.5
	var logs []float64
	for stretch := range slices.Chunk(w, (len(w)+stretches-1)/stretches) {
		logs = append(logs, math.Log(max(instant, stretch.sum().rate())))
	}
	spread, total := unknown, w.sum()
	if len(logs) > 1 {
		interval := stats.MeanInterval(logs)
		spread = math.Exp(interval.High - interval.Center)
	}
	rate := float64(ranks) * total.rate()
	return &probe.Summary{Config: config, Rate: rate, Low: rate / spread, High: rate * spread, Probes: len(logs), WaitShare: total.waitShare()}
}

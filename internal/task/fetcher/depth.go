// Package fetcher copies the files that a job is about to read from a slow store into its cache. One runs on each
// node. python/feedtune_agent/ahead tells it which files come next, and opens the copies.
package fetcher

import (
	"cmp"
	"slices"

	"github.com/feedtune/feedtune/internal/base/stats"
)

const (
	leastDepth, firstDepth = 2, 16
	// The store is congested once its answers take this many times as long as they did, and this many seconds.
	congestedRatio, congestedSeconds = 2, 0.002
	leastRound                       = 8
)

// A kind of request has a latency of its own.
type kind int

const (
	checking kind = iota
	reading
	kinds
)

// A depth is how many requests may be in flight. It grows while the job waits, and halves when the latency rises.
type depth struct {
	now, most int
	// round counts the changes. Only requests that began after the latest one say anything about it.
	round   int
	seconds [kinds][]float64
	usual   [kinds]float64

	hasWaited, hasBackedOff bool
}

func (d *depth) bound(most int) {
	d.most = max(1, most)
	d.now = min(cmp.Or(d.now, firstDepth), d.most)
}

func (d *depth) observe(k kind, round int, seconds float64) {
	if round != d.round {
		return
	}
	if d.seconds[k] = append(d.seconds[k], seconds); len(d.seconds[k]) < max(leastRound, d.now/2) {
		return
	}
	// A queue at the store delays every request, and a busy core here only some.
	latency, typical, before := slices.Min(d.seconds[k]), stats.Median(d.seconds[k]), d.now
	d.seconds[k], d.usual[k] = nil, min(cmp.Or(d.usual[k], typical), typical)
	switch isCongested := latency > max(congestedSeconds, congestedRatio*d.usual[k]); {
	case isCongested && d.now <= leastDepth: // the store is slower for other reasons
		d.usual[k], d.hasBackedOff = typical, false
	case isCongested:
		d.now, d.hasBackedOff = max(leastDepth, d.now/2), true
	case d.hasWaited && d.hasBackedOff:
		d.now = min(d.most, d.now+1+d.now/8)
	case d.hasWaited:
		d.now = min(d.most, 2*d.now)
	}
	if d.hasWaited = false; d.now != before {
		d.round, d.seconds = d.round+1, [kinds][]float64{}
	}
}

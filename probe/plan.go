package probe

import (
	"cmp"
	"math"
	"time"
)

// A Plan says how long a probe should go on.
type Plan struct {
	// The steady window lasts from MinWindow to about MaxWindow. In between, the
	// probe ends once the rate's relative standard error is below Precision.
	MinWindow, MaxWindow time.Duration
	Precision            float64
	// Longest bounds the wait for a run to become steady. The default is three times MaxWindow.
	Longest time.Duration
	// Floor is a rate to beat. A probe that is clearly below it ends early.
	Floor float64
	// Thorough is for figures that are reported: it waits for queues and shuffle
	// buffers to settle even where nothing shows that they have not.
	Thorough bool
	// Settle is how long such a probe may take to go through deep queues once, however short its window.
	// Where that would take longer, it trusts a start in which no backlog shows.
	Settle time.Duration
	// Stepwise, if set, takes the evidence from each step where those are slow, for about this long at most.
	// With EndsIfFed, such a probe ends as soon as it is clear that the step does not wait.
	Stepwise  time.Duration
	EndsIfFed bool

	// Limit ends the probe, with what it has by then. It counts from the probe's
	// start, or from its first batch if LimitFromFirstBatch is set. 0 is no limit.
	Limit               time.Duration
	LimitFromFirstBatch bool
	// GiveUp is a second limit. It counts from when the Objective describes its
	// loader, and allows for the loader's WorkerImports.
	GiveUp time.Duration
	// The probe fails with Timeout when the first batch takes longer than
	// StartPatience, or a later one longer than Patience. 0 waits for ever.
	StartPatience, Patience time.Duration
	// These two are shorter waits, for a watched loader that takes neither CPU nor
	// more memory meanwhile. The first counts from when the Objective describes it.
	IdleStartPatience, IdlePatience time.Duration

	// MaxMemory fails the probe with OutOfMemory once its processes hold more bytes.
	// With or without it, the probe fails before the machine's memory runs out.
	MaxMemory int64
	// MaxRequests ends the probe as its Limit does, once it has made that many.
	MaxRequests int64
	// Fill has the queues filled before memory is measured, even far from any limit.
	Fill bool
	// Soak runs the probe for this long, and reports what changed meanwhile.
	Soak time.Duration
}

// unsettledStretch is how many times MaxWindow a run may take to become steady.
const unsettledStretch = 3

func (p Plan) longest() time.Duration { return cmp.Or(p.Longest, unsettledStretch*p.MaxWindow) }

type verdict int

const (
	goOn verdict = iota
	enough
	clearLoser
)

// judge decides on a run whose steady window is w. toFill is the samples that a
// shuffle buffer may still need.
func (p Plan) judge(w window, first, last Batch, toFill int) verdict {
	elapsed := last.End - first.End
	longest := max(p.longest(), w.headStart) // a short window must outlast the read-ahead too
	if !w.drifting && w.duration >= p.MinWindow/3 && w.rate()*math.Exp(2*w.relativeError) < p.Floor {
		return clearLoser
	}
	if w.duration < p.MinWindow && elapsed < longest {
		return goOn
	}
	canFill := toFill > 0 && float64(toFill)/w.rate() < (longest-elapsed).Seconds()
	if elapsed < longest && (w.drifting || w.backlogLeft || p.Thorough && (canFill || w.loneStall)) {
		return goOn
	}
	// What delayed the first batch may come again with each shard.
	mayStall := p.Thorough && elapsed < 3*first.Wait
	if w.relativeError <= p.Precision && !mayStall || w.duration >= p.MaxWindow || elapsed >= longest {
		return enough
	}
	return goOn
}

package probe

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"
)

const (
	maxBlocks = 24
	// A change of pace counts when it is this large and this many standard errors.
	minPaceChange = 0.10
	minChangeT    = 4.5
	// roundSpread is the assumed spread of one round's pace, until several are seen.
	roundSpread = 0.10
	// backlogRounds is how many queue lengths must pass without a wait before the
	// queue is believed to be refilled as fast as it is emptied.
	backlogRounds = 4
	// A head start matters until the run is this many times as long.
	headStartsToOutlast = 20
	// mostMisfit is the share of a block that may belong to a broken round.
	mostMisfit = 0.03
)

// A burstPattern says how a loader's batches arrive.
type burstPattern struct {
	round int // N workers deliver in bursts of N
	queue int // the batches that can pile up while the consumer is away
	ahead int // the batches that threads may read before they reach that queue
	step  int // the last of so many batches carries the optimizer
	// distrustStart assumes a backlog even where no slow step shows.
	distrustStart bool
}

// block returns the batches from one edge of a window to the next: whole optimizer steps, and as nearly whole rounds as
// a short block can be.
func (r burstPattern) block() int {
	if r.step <= 1 {
		return r.round
	}
	misfit := func(n int) float64 { return float64(min(n%r.round, r.round-n%r.round)) / float64(n) }
	best := (r.round + r.step - 1) / r.step * r.step
	for n := best; n <= 3*max(r.round, r.step) && misfit(best) > mostMisfit; n += r.step {
		if misfit(n) < misfit(best) {
			best = n
		}
	}
	return best
}

// A window is the steady part of a run: the batches after first, up to last.
type window struct {
	first, last int
	samples     int
	duration    time.Duration
	wait        time.Duration
	// relativeError is the standard error of log(rate).
	relativeError float64
	blocks        int
	wholeEpochs   bool
	// drifting says that the pace changed too recently to tell the new one.
	drifting bool
	// backlogLeft says that the window may still live on batches that piled up.
	backlogLeft bool
	// headStart is how long threads could read ahead, if the window may begin within what they read.
	headStart time.Duration
	// loneStall says that there was a stall, and it is too early to tell whether it recurs.
	loneStall bool
	// fillingRate is the rate of a slower phase that came before the window.
	fillingRate float64
}

func (w window) rate() float64 {
	return float64(w.samples) / max(w.duration, time.Microsecond).Seconds()
}

// steadyWindow picks the batches that stand for the long run. It reports false,
// with a rough window, while not one round has followed the start-up.
func steadyWindow(batches []Batch, r burstPattern) (window, bool) {
	if edges := epochEdges(batches); len(edges) > 1 {
		w := measureBlocks(batches, thin(edges), len(edges)-1)
		w.wholeEpochs = true
		return w, true
	}
	origin, backlogLeft := endOfStartUp(batches, r)
	edges := roundEdges(origin, len(batches), r.block())
	if len(edges) < 2 {
		return roughWindow(batches, r), false
	}
	stalls := stallEdges(batches, edges)
	if recurs(batches, stalls, edges) {
		// From one stall to the next, or the rate would depend on where the probe ends.
		return measureBlocks(batches, thin(stalls), len(stalls)-1), true
	}
	steady, drifting := trimDrift(batches, edges)
	w := measureBlocks(batches, thin(steady), len(steady)-1)
	// A gradual drift leaves only a short end that looks steady.
	w.drifting = drifting || w.duration < (batches[w.last].End-batches[origin].End)/4
	headStart := headStartThatMatters(batches, r)
	w.backlogLeft, w.loneStall = backlogLeft || headStart > 0, stalls != nil
	if w.first < r.ahead {
		w.headStart = headStart
	}
	if steady[0] > origin {
		if early := span(batches, origin, steady[0]).rate(); early < w.rate() {
			w.fillingRate = early
		}
	}
	return w, true
}

// roughWindow is the best guess from a run that was cut short.
func roughWindow(batches []Batch, r burstPattern) window {
	w := span(batches, -1, len(batches)-1)
	if edges := roundEdges(r.round-1, len(batches), r.block()); len(edges) > 1 {
		w = span(batches, edges[0], edges[len(edges)-1])
	} else if r.step > 1 && len(batches) >= r.step {
		w = span(batches, len(batches)%r.step-1, len(batches)-1)
	}
	w.relativeError, w.blocks, w.drifting = 0.5, 1, true
	return w
}

// epochEdges returns the first batch of each epoch. From one to the next lies a
// whole epoch with one restart, which is what the real job pays.
func epochEdges(batches []Batch) []int {
	edges := []int{0}
	for i, batch := range batches {
		if batch.NewEpoch && i > 0 {
			edges = append(edges, i)
		}
	}
	if len(edges) > 2 {
		return edges[1:] // the first epoch also holds costs that are paid once
	}
	return edges
}

func roundEdges(origin, count, round int) []int {
	edges := make([]int, 0, max(0, count-origin)/round+1)
	for i := origin; i < count; i += round {
		edges = append(edges, i)
	}
	return edges
}

// thin keeps evenly spaced edges, the outer ones included, for at most maxBlocks blocks.
func thin(edges []int) []int {
	spans := len(edges) - 1
	if spans <= maxBlocks {
		return edges
	}
	kept := make([]int, maxBlocks+1)
	for i := range kept {
		kept[i] = edges[i*spans/maxBlocks]
	}
	return kept
}

// endOfStartUp returns the last batch of the first round, or of the backlog that a
// slow step left behind.
func endOfStartUp(batches []Batch, r burstPattern) (origin int, backlogLeft bool) {
	endOfRound := func(i int) int { return (i/r.round+1)*r.round - 1 }
	if r.queue == 0 {
		return endOfRound(0), false
	}
	slow, typicalStep := lastSlowStep(batches, r)
	if slow < 0 && !r.distrustStart {
		return endOfRound(0), false
	}
	backlogLeft = len(batches) < slow+backlogRounds*r.queue
	if slow >= 0 {
		for i := slow + 1; i < len(batches); i++ {
			if batches[i].Wait > max(typicalStep/2, time.Millisecond) && i > slow+r.queue/2 {
				return endOfRound(i), false // the consumer had to wait, so the backlog is gone
			}
		}
	}
	return endOfRound(slow + r.queue), backlogLeft
}

// headStartThatMatters returns how long threads could read before the loop got going, or 0 once the run cannot live on
// that.
// A wait proves nothing here, since taking a finished batch from another process is a wait too.
func headStartThatMatters(batches []Batch, r burstPattern) time.Duration {
	if len(batches) >= backlogRounds*r.ahead {
		return 0
	}
	slow, _ := lastSlowStep(batches, r)
	if headStart := batches[max(0, slow)].End; batches[len(batches)-1].End < headStartsToOutlast*headStart {
		return headStart
	}
	return 0
}

// lastSlowStep finds a step near the start in which the workers could finish a
// further round. It returns -1 if there is none.
func lastSlowStep(batches []Batch, r burstPattern) (index int, typicalStep time.Duration) {
	const examined, early = 64, 4
	steps := make([]time.Duration, min(len(batches), examined))
	for i := range steps {
		s := span(batches, i-1, i)
		steps[i] = s.duration - s.wait
	}
	typicalStep = slices.Sorted(slices.Values(steps))[(len(steps)-1)/2]
	for i := min(len(steps), early) - 1; i >= 0; i-- {
		if steps[i] > 20*time.Millisecond+typicalStep*time.Duration(r.round+3) {
			return i, typicalStep
		}
	}
	return -1, typicalStep
}

// trimDrift drops leading rounds whose pace differs from the rest.
func trimDrift(batches []Batch, edges []int) (steady []int, drifting bool) {
	for {
		blocks := thin(edges)
		paces := logPaces(batches, blocks)
		cut := changePoint(paces)
		if cut == 0 {
			return edges, false
		}
		if len(paces)-cut < max(3, len(paces)/5) {
			return edges, true
		}
		edges = edges[slices.Index(edges, blocks[cut]):]
	}
}

// changePoint returns the block at which the pace most clearly changes, or 0.
func changePoint(paces []float64) int {
	n := len(paces)
	if n < 5 {
		return 0
	}
	best, bestT := 0, minChangeT
	for cut := 1; cut < n; cut++ {
		before, beforeVariance := stat.PopMeanVariance(paces[:cut], nil)
		after, afterVariance := stat.PopMeanVariance(paces[cut:], nil)
		left, right := float64(cut), float64(n-cut)
		pooled := max((beforeVariance*left+afterVariance*right)/float64(n-2), 1e-8)
		change := math.Abs(before - after)
		if t := change / math.Sqrt(pooled*(1/left+1/right)); change > minPaceChange && t > bestT {
			best, bestT = cut, t
		}
	}
	return best
}

func logPaces(batches []Batch, edges []int) []float64 {
	paces := make([]float64, len(edges)-1)
	for i := range paces {
		paces[i] = -math.Log(max(span(batches, edges[i], edges[i+1]).rate(), 1e-9))
	}
	return paces
}

// measureBlocks gives the window between the outer edges, and its error from
// how much the blocks between them differ.
func measureBlocks(batches []Batch, edges []int, rounds int) window {
	w := span(batches, edges[0], edges[len(edges)-1])
	w.blocks = len(edges) - 1
	blocks := float64(w.blocks)
	squares := roundSpread * roundSpread * blocks / float64(rounds)
	meanSeconds := max(w.duration, time.Microsecond).Seconds() / blocks
	for i := range w.blocks {
		block := span(batches, edges[i], edges[i+1])
		excess := (block.duration.Seconds() - float64(block.samples)/max(w.rate(), 1e-9)) / meanSeconds
		squares += excess * excess
	}
	w.relativeError = math.Sqrt(squares) / blocks
	return w
}

// span sums the batches after first, up to last. A first of -1 is the loader's start.
func span(batches []Batch, first, last int) window {
	w := window{first: first, last: last, duration: batches[last].End}
	if first >= 0 {
		w.duration -= batches[first].End
	}
	for _, batch := range batches[first+1 : last+1] {
		w.samples += batch.Samples
		w.wait += batch.Wait
	}
	return w
}

package probe

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A stall is a round that takes this many times the usual one, and this much longer.
	stallFactor = 3
	leastStall  = 50 * time.Millisecond
	// Stalls matter once they take this share of the time.
	stallShare = 0.08
	// sampledRounds is enough to find the usual one.
	sampledRounds = 1 << 14
)

// stallEdges returns the edges at which stalls end, such as those between
// shards. It returns none if stalls take too little time to matter.
func stallEdges(batches []Batch, edges []int) []int {
	rounds := len(edges) - 1
	length := func(i int) time.Duration { return batches[edges[i+1]].End - batches[edges[i]].End }
	sample := make([]time.Duration, min(rounds, sampledRounds))
	for i := range sample {
		sample[i] = length(i * rounds / len(sample))
	}
	slices.Sort(sample)
	usual := sample[len(sample)/2]
	isStall := func(i int) bool { return i < rounds && length(i) > max(stallFactor*usual, usual+leastStall) }
	var ends []int
	var lost time.Duration
	for i := range rounds {
		if isStall(i) {
			lost += length(i) - usual
			if !isStall(i + 1) {
				ends = append(ends, edges[i+1])
			}
		}
	}
	if whole := batches[edges[len(edges)-1]].End - batches[edges[0]].End; lost.Seconds() < stallShare*whole.Seconds() {
		return nil
	}
	return ends
}

// recurs reports whether stalls are spread over the run, and not a hiccup in one part of it.
func recurs(batches []Batch, stalls, edges []int) bool {
	length := func(among []int) time.Duration { return batches[among[len(among)-1]].End - batches[among[0]].End }
	return len(stalls) > 1 && length(stalls) > length(edges)/3
}

// WasHeldUp reports whether one of several workers kept the others waiting for well over a round.
func (m Measurement) WasHeldUp(workers int) bool {
	return workers > 1 && m.LongestStallSeconds*m.Rate > 1.5*float64(workers)*m.BatchSamples
}

// leastStraggler is the shortest wait that counts as one.
const leastStraggler = 100 * time.Millisecond

// Stragglers are the batches for which a probe waited far longer than the workers' rounds explain.
type Stragglers struct {
	Count int `json:"count"`
	// Seconds is their waits together.
	Seconds float64 `json:"seconds"`
	// Share is the part of the window that they took.
	Share        float64 `json:"share"`
	BatchSamples float64 `json:"batch_samples"`
}

func stragglersOf(batches []Batch, round int, w window) (s Stragglers) {
	var lengths, waits []time.Duration
	for last := round - 1; last < len(batches); last += round * (1 + len(batches)/round/sampledRounds) {
		longest := slices.MaxFunc(batches[last+1-round:last+1], func(a, b Batch) int {
			return cmp.Compare(a.Wait, b.Wait)
		})
		lengths, waits = append(lengths, span(batches, last-round, last).duration), append(waits, longest.Wait)
	}
	if len(lengths) == 0 || w.samples == 0 {
		return s
	}
	slices.Sort(lengths)
	slices.Sort(waits)
	first := batches[0].Wait // no usual batch takes longer than this one did
	usualLength, usualWait := min(first, lengths[(len(lengths)-1)/2]), min(first, waits[(len(waits)-1)/2])
	epochStart := 0
	for i, batch := range batches {
		if batch.NewEpoch {
			epochStart = i
		}
		usual := 2 * first
		if i >= epochStart+round { // the workers have started
			usual = min(usual, usualLength+2*usualWait)
		}
		if batch.Wait > max(leastStraggler, usual) {
			s.Count, s.Seconds = s.Count+1, s.Seconds+(batch.Wait-usualWait).Seconds()
			if i > w.first && i <= w.last {
				s.Share += (batch.Wait - usualWait).Seconds() / (w.duration + time.Microsecond).Seconds()
			}
		}
	}
	if s.Count > 0 {
		s.BatchSamples = float64(w.samples) / float64(w.last-w.first)
	}
	return s
}

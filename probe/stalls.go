package probe

import (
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

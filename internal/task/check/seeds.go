package check

import "slices"

const (
	// Two shards come in the same order under every second seed, and under all of these once in 65,536 runs.
	seedTries = 16
	// opening is how many samples show which shard comes first.
	opening = 32
)

// trySeeds settles what two seeds leave open where only the order of a few shards is drawn: they may give
// the same order, or begin in different shards and so have nothing in common. It reads the opening under more of them.
func (r *reader) trySeeds(e evidence, subject Subject, order Order) (varies, recurs bool) {
	a, b := e.identity.of(e.epochs[0]), e.identity.of(e.epochs[1])
	_, among := spread(a, b)
	varies, recurs = !startAlike(a, b), startAlike(a, b)
	if _, share := clumping(e.epochs[0]); share > 0 || len(tally(a)) <= leastCompared || varies && among > 0 {
		return varies, recurs
	}
	r.options.Say("Reading the first samples with more seeds")
	seen := [][]int64{a[:min(len(a), opening)], b[:min(len(b), opening)]}
	order.MostSamples = opening
	for range r.tries(seedTries) {
		order.Seed, order.Epoch = order.Seed+1, order.Epoch+1
		passes := r.readQuietly(subject, "the first samples with more seeds", order)
		if r.err != nil {
			break
		}
		ids := e.identity.of(passes[0])
		ids = ids[:min(len(ids), opening)]
		// Samples that look alike would recur under any shuffle.
		isKnown := slices.ContainsFunc(seen, func(other []int64) bool { return startAlike(ids, other) })
		varies, recurs = varies || !isKnown, recurs || isKnown && len(tally(ids)) > opening/2
		if seen = append(seen, ids); varies && recurs {
			break
		}
	}
	return varies, recurs
}

// startAlike reports whether two readings are the same as far as both go.
func startAlike(a, b []int64) bool {
	return slices.Equal(a[:min(len(a), len(b))], b[:min(len(a), len(b))])
}

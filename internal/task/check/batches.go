package check

import (
	"math"
	"slices"
)

const (
	// leastBatches is how many it takes to tell an order of batches from chance.
	leastBatches = 4
	// A stream does not say that it groups, so its batches must be this well mixed to count as groups.
	groupedStream = 0.75
	mixBatches    = "Have the sampler shuffle all of its batches anew in each epoch"
)

// inBatches cuts a pass's samples as they were delivered.
func inBatches(ids []int64, sizes []int) (batches [][]int64) {
	for _, size := range sizes {
		size = min(size, len(ids))
		batches, ids = append(batches, ids[:size]), ids[size:]
	}
	return batches
}

// batchOrder compares the batches of two epochs. score is how far batches that follow each other in one
// lie apart in the other, from 0 for next to each other to 1 for a full permutation. isKept says that most hold the
// same samples in both.
func batchOrder(first, second [][]int64) (score float64, among int, isKept bool) {
	home := map[int64]int{}
	for number, batch := range second {
		for _, id := range batch {
			home[id] = number
		}
	}
	var places []int
	kept := 0
	for _, batch := range first {
		var homes []int
		for _, id := range batch {
			if number, found := home[id]; found {
				homes = append(homes, number)
			}
		}
		if len(homes) == 0 {
			continue
		}
		if places = append(places, homes[0]); len(homes) == len(batch) && slices.Min(homes) == slices.Max(homes) {
			kept++
		}
	}
	if among = len(places); among < leastBatches {
		return 0, 0, false
	}
	// A rank sees only some of its batches again, so the distance is counted among those.
	sorted, steps := slices.Compact(slices.Sorted(slices.Values(places))), make([]int, among-1)
	for i := range steps {
		from, _ := slices.BinarySearch(sorted, places[i])
		to, _ := slices.BinarySearch(sorted, places[i+1])
		steps[i] = max(to-from, from-to)
	}
	// The median ignores a few long jumps, but among few batches it is too coarse.
	slices.Sort(steps)
	usual, random := float64(steps[len(steps)/2]), randomSpread*float64(len(sorted))
	if among <= leastCompared {
		usual, random = 0, float64(among+1)/3
		for _, step := range steps {
			usual += float64(step) / float64(len(steps))
		}
	}
	return min(1, max(0, usual-1)/max(0.5, random-1)), among, 2*kept > among
}

// sizesVary reports whether some field's shape differs between samples, as that of padded text does.
func sizesVary(pass Pass) bool {
	shapes := map[string]string{}
	for _, kind := range pass.Kinds {
		if shape, seen := shapes[kind.Field]; seen && shape != kind.Shape {
			return true
		}
		shapes[kind.Field] = kind.Shape
	}
	return false
}

// checkGroups judges batches that keep like samples together on purpose: what counts there is the
// order of the batches. It reports false for any other loader. distance is that of neighbouring samples.
func (e evidence) checkGroups(data Pass, distance int) (outcome, bool) {
	first, second := e.epochs[0], e.epochs[1]
	score, among, isKept := batchOrder(inBatches(e.identity.of(first), first.Sizes),
		inBatches(e.identity.of(second), second.Sizes))
	byLength := sizesVary(data)
	// Few batches fall into a poor order by chance: this is three standard deviations.
	fair := min(fairShuffle, 1-4/math.Sqrt(float64(among)))
	isMixed := among > 0 && score >= fair && score > 0
	switch {
	case !first.Groups && (!byLength || !isMixed):
		return outcome{}, false
	case !first.Groups && !first.HasIndices && (score < groupedStream || distance <= 1):
		return outcome{}, false
	case among == 0:
		return say(Unchecked, "a sampler that groups its samples is judged by the order of its batches, which takes "+
			"%d that come back in another epoch", leastBatches), true
	case score < poorShuffle && !isMixed && among > leastCompared:
		return outcome{}, false
	}
	measured := say(Passed,
		"batches that follow each other end up %.0f%% as far apart as in a full permutation of %d batches", 100*score,
		among).message
	field, share := clumping(data)
	switch {
	case !isMixed:
		return say(Warning, "%s. %s", measured, mixBatches), true
	case isKept && !byLength && share > 0:
		return say(Fault, "each batch holds the same samples in every epoch, and %.0f%% of them have the same %s as "+
			"the one before. Shuffle the samples before they are cut into batches", 100*share, field), true
	case isKept && !byLength:
		return say(Warning, "%s, but each holds the same samples in every epoch. Unless they are grouped on purpose, "+
			"shuffle the samples before they are cut into batches", measured), true
	}
	return say(Passed, "like samples are grouped into batches, and %s", measured), true
}

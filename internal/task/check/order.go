package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

const (
	// randomSpread is the median distance of two random places, as a share of the length.
	randomSpread = 0.293
	// bufferSpread is the median distance of two neighbours after a shuffle buffer, as a share of its size.
	bufferSpread = 0.69
	// A shuffle is a fault below poorShuffle of a full one, and worth a warning below fairShuffle.
	poorShuffle, fairShuffle = 0.1, 0.5
	leastCompared            = 20
)

var isLabel = regexp.MustCompile(`(?i)(^|\.)(labels?|targets?|class|cls|y|1)$`).MatchString

// spread returns how far apart, in b, the neighbours in a typically are, and among how many samples.
func spread(a, b []int64) (distance, among int) {
	inA, place := tally(a), map[int64]int{}
	for _, id := range b {
		if _, placed := place[id]; inA[id] == 1 && !placed {
			place[id] = len(place)
		}
	}
	var distances []int
	last := -1
	for _, id := range a {
		if at, common := place[id]; common {
			if last >= 0 {
				distances = append(distances, max(at-last, last-at))
			}
			last = at
		}
	}
	if len(distances) < leastCompared {
		return 0, 0
	}
	slices.Sort(distances)
	return distances[len(distances)/2], len(place)
}

// sourceOrder returns a reading's numbers, such as ids, and the same in ascending order.
func sourceOrder(pass Pass) (read, sorted []int64) {
	for _, name := range slices.Sorted(maps.Keys(pass.Hashes)) {
		if ids := pass.Hashes[name]; len(ids) > 0 && slices.Max(ids) < leastHash && repeatsIn(ids) == 0 {
			return ids, slices.Sorted(slices.Values(ids))
		}
	}
	return nil, nil
}

// checkShuffle measures how far neighbours are torn apart: those of the source where
// samples are numbered, and otherwise those of one epoch in the next.
func (e evidence) checkShuffle(withLabels Pass) outcome {
	first := e.epochs[0]
	a, b := e.identity.of(first), e.identity.of(e.epochs[1])
	distance, among := spread(a, b)
	isFixed := !e.orderVaries
	if among == 0 && e.openingRecurs && len(tally(a)) > leastCompared { // the two epochs began in different shards
		distance, among = 1, len(tally(a))
	}
	read, sorted := sourceOrder(first)
	if direct, count := spread(sorted, read); count > 0 && (among == 0 || isFixed || direct*among < distance*count) {
		distance, among = direct, count
	}
	epoch := first.Samples
	if !first.Complete {
		epoch = first.EpochBatches * first.BatchSize
	}
	remedy := "Use a larger buffer, or shuffle the data when it is written"
	if epoch > 0 {
		remedy = fmt.Sprintf(
			"A shuffle buffer of %d samples, an epoch, would be a full permutation, and one of %.0f half of one",
			epoch, fairShuffle*randomSpread*float64(epoch)/bufferSpread+1)
	}
	if first.HasIndices {
		remedy = "Shuffle all the indices in each epoch, as shuffle=True does"
	}
	if first.Groups {
		remedy = mixBatches
	}
	score := min(1, float64(distance)/(randomSpread*float64(max(1, among))))
	field, share := clumping(withLabels)
	if e.orderVaries && (share > 0 || among > 0 && score < fairShuffle) {
		if verdict, isGrouped := e.checkGroups(withLabels, distance); isGrouped {
			return verdict
		}
	}
	if first.Groups && isFixed && sizesVary(withLabels) {
		return say(Warning,
			"another seed and epoch give the same batches in the same order, which is right only for validation. %s",
			remedy)
	}
	if share > 0 {
		return say(Fault, "%.0f%% of the samples have the same %s as the one before, so a batch holds few classes. %s",
			100*share, field, remedy)
	}
	if among == 0 {
		return say(Unchecked,
			"it takes %d samples that can be told apart, and that are numbered or come back with another seed",
			leastCompared+1)
	}
	measured := fmt.Sprintf("neighbours end up %d places apart, %.0f%% as far as in a full permutation of %d samples",
		distance, 100*score, among)
	if distance <= 1 && !isFixed {
		measured = fmt.Sprintf("the seed changes only the order of whole shards or blocks: within them, neighbours "+
			"stay neighbours among %d samples", among)
	}
	switch {
	case isFixed && distance <= 1:
		return say(Warning, "another seed and epoch give the same order, which is right only for validation. %s",
			remedy)
	case score < poorShuffle && first.Complete:
		return say(Fault, "%s. %s", measured, remedy)
	case score < fairShuffle:
		return say(Warning, "%s. %s", measured, remedy)
	case isFixed:
		return say(Warning, "%s, but another seed and epoch give the same order. Call set_epoch, or pass the seed on",
			measured)
	}
	return say(Passed, "%s", measured)
}

// clumping returns a label that follows itself far more often than by chance, and how often.
func clumping(pass Pass) (field string, share float64) {
	for _, name := range slices.Sorted(maps.Keys(pass.Hashes)) {
		labels := pass.Hashes[name]
		if !isLabel(name) || len(labels) < leastCompared {
			continue
		}
		var chance, same float64
		for _, count := range tally(labels) {
			chance += float64(count*count) / float64(len(labels)*len(labels))
		}
		for i := range labels[1:] {
			if labels[i] == labels[i+1] {
				same += 1 / float64(len(labels)-1)
			}
		}
		if chance < 0.95 && same > (1+chance)/2 {
			return name, same
		}
	}
	return "", 0
}

func (e evidence) checkSeed() outcome {
	if len(e.given[0].Hashes) == 0 {
		return say(Unchecked, "the samples cannot be told apart")
	}
	compared := 0
	for rank := range e.given {
		a, b := e.identity.of(e.given[rank]), e.identity.of(e.again[rank])
		for i := range min(len(a), len(b)) {
			if compared++; a[i] != b[i] {
				return say(Fault,
					"with random, NumPy and PyTorch seeded alike, two readings differ from sample %d of rank %d on. "+
						"Seed every shuffle and generator; a factory that names `seed` gets it", i, rank)
			}
		}
	}
	return say(Passed, "the same seed gave the same %d samples in the same order", compared)
}

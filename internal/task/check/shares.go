package check

import "slices"

// holdsShares reports whether each rank's dataset is only its own share, so that one index is another sample on each.
// data is what the ranks delivered, and indices what their samplers picked.
func (r *reader) holdsShares(data, indices []Pass, order Order) bool {
	if len(data) == 1 || r.err != nil {
		return false
	}
	first, second := indices[0], indices[1]
	if first.DatasetLength != second.DatasetLength ||
		startAlike(first.Hashes["index"], second.Hashes["index"]) && differThroughout(data[0], data[1]) {
		return true
	}
	order.MostSamples = 1
	single := r.oneRank()
	if single == nil {
		return false
	}
	whole := r.readQuietly(single, "with one rank", order)
	return r.err == nil && whole[0].DatasetLength > first.DatasetLength
}

// differThroughout reports whether two passes differ in every field that is not constant. Augmentation alone leaves the
// labels alike.
func differThroughout(a, b Pass) (differ bool) {
	for name, prints := range a.Hashes {
		if !startAlike(prints, b.Hashes[name]) {
			differ = true
		} else if len(prints) > 0 && slices.Min(prints) < slices.Max(prints) {
			return false
		}
	}
	return differ
}

// asStreams has passes judged by their samples, and not by their indices.
func asStreams(passes []Pass) []Pass {
	passes = slices.Clone(passes)
	for i := range passes {
		passes[i].SharedQueue = passes[i].SharedQueue || passes[i].HasIndices
		passes[i].HasIndices = false
	}
	return passes
}

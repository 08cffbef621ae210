package check

import (
	"maps"
	"slices"
)

// leastHash parts the fingerprints that are hashes from those that are numbers.
const leastHash = 1 << 56

// An identity is the fields that tell one sample from another. nil is all of them.
type identity []string

// of returns the samples of all the passes, in order.
func (fields identity) of(passes ...Pass) (ids []int64) {
	for _, pass := range passes {
		names := fields
		if names == nil {
			names = slices.Sorted(maps.Keys(pass.Hashes))
		}
		own := make([]int64, pass.Samples)
		for _, name := range names {
			for i, fingerprint := range pass.Hashes[name][:min(len(own), len(pass.Hashes[name]))] {
				own[i] = own[i]*1_000_003_000_017 + fingerprint
			}
		}
		ids = append(ids, own...)
	}
	return ids
}

func tally(ids []int64) map[int64]int {
	counts := make(map[int64]int, len(ids))
	for _, id := range ids {
		counts[id]++
	}
	return counts
}

func repeatsIn(ids []int64) int { return len(ids) - len(tally(ids)) }

// overlap returns how many of a are in b, counting each as often as both hold it.
func overlap(a, b []int64) (common int) {
	left := tally(b)
	for _, id := range a {
		if left[id]--; left[id] >= 0 {
			common++
		}
	}
	return common
}

// identityOf finds the fields that come back in another reading, unlike those that
// are augmented or padded. One that is never repeated is enough. It reports false if none comes back.
func identityOf(reading, another []Pass) (identity, bool) {
	var stable, unique identity
	for _, name := range slices.Sorted(maps.Keys(reading[0].Hashes)) {
		a, b := identity{name}.of(reading...), identity{name}.of(another...)
		if common := overlap(a, b); common == 0 || 2*common < min(len(a), len(b)) {
			continue
		}
		if stable = append(stable, name); repeatsIn(a) == 0 && (unique == nil || slices.Max(a) < leastHash) {
			unique = identity{name}
		}
	}
	if unique != nil {
		return unique, true
	}
	return stable, stable != nil
}

func allComplete(passes []Pass) bool {
	return !slices.ContainsFunc(passes, func(p Pass) bool { return !p.Complete })
}

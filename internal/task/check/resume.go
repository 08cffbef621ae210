package check

import "slices"

// A resume that takes this share of the time to get there, and a second, reads the stream again.
const replayShare = 0.5

// A resumeDiff is what a resume got wrong.
type resumeDiff struct{ repeated, skipped int }

func resumeDiffOf(pass Pass, fields identity) resumeDiff {
	seen, expected, got := fields.of(*pass.Before), fields.of(*pass.Expected), fields.of(pass)
	s := resumeDiff{repeated: max(0, overlap(seen, got)-overlap(seen, expected))}
	if !pass.Complete { // the rest may yet come
		expected = expected[:min(len(expected), len(got))/2]
	} else if pass.Expected.Complete { // this also holds where samples look alike
		s.repeated = max(s.repeated, len(got)-len(expected))
	}
	s.skipped = len(expected) - overlap(expected, got)
	return s
}

// leastResumeDiff judges by the field that fares best. An augmented one may look repeated,
// since a new worker's generator starts over.
func (e evidence) leastResumeDiff(pass Pass) (least resumeDiff, known bool) {
	if e.isStable && !pass.HasIndices {
		return resumeDiffOf(pass, e.identity), true
	}
	for name := range pass.Before.Hashes {
		field := identity{name}
		unbroken := field.of(*pass.Before, *pass.Expected)
		if repeatsIn(unbroken) > 0 || pass.Samples > 0 && overlap(unbroken, field.of(pass)) == 0 {
			continue
		}
		if s := resumeDiffOf(pass, field); !known || s.repeated+s.skipped < least.repeated+least.skipped {
			least, known = s, true
		}
	}
	return least, known
}

func (e evidence) checkResume(passes []Pass) outcome {
	if passes == nil {
		return say(Unchecked, "neither the loader nor its dataset has state_dict and load_state_dict")
	}
	var repeated, skipped, before int
	var seconds, reached float64
	for _, pass := range passes {
		s, known := e.leastResumeDiff(pass)
		if !known || pass.Expected.Samples == 0 {
			return say(Unchecked,
				"it takes more than one batch, and a field that is the same in each reading, such as an id")
		}
		repeated, skipped, before = repeated+s.repeated, skipped+s.skipped, before+pass.Before.Samples
		seconds, reached =
			max(seconds, pass.FirstBatchSeconds), max(reached, pass.Before.Seconds-pass.Before.FirstBatchSeconds)
	}
	how := ""
	if slices.ContainsFunc(passes, func(p Pass) bool { return p.State == "dataset" }) {
		how = ". That was without workers: with them the dataset's state is lost, unless you use torchdata's " +
			"StatefulDataLoader"
	}
	switch {
	case repeated+skipped > 0:
		return say(Fault, "a resume after %d samples repeats %d and skips %d, and takes %.2f s. "+
			"The state must hold the position, the seed, and what the queues and the shuffle buffer held%s", before,
			repeated, skipped, seconds, how)
	case seconds-passes[0].Before.FirstBatchSeconds > max(1, replayShare*reached):
		return say(Warning, "a resume after %d samples is exact but takes %.1f s, so it seems to read them again and "+
			"will be slower later in an epoch%s", before, seconds, how)
	}
	return say(Passed, "a resume after %d samples repeats and skips none, and takes %.2f s%s", before, seconds, how)
}

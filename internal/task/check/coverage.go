package check

import "slices"

const (
	shareOut   = "Give each worker and each rank its own share of the data"
	needsEpoch = "an epoch is longer than could be read; raise --budget, or check a part of the data"
)

func (e evidence) checkDuplicates() outcome {
	got := e.identity.of(e.given...)
	if len(e.given[0].Hashes) == 0 {
		return say(Unchecked, "the samples cannot be told apart")
	}
	padding, remedy := e.evening(), shareOut
	if len(e.given) > 1 && repeatsIn(e.identity.of(e.given[0])) == 0 {
		remedy += ". If the ranks shuffle before they take their shares, all must do so with the same seed"
	}
	if e.whole != nil && allComplete(e.whole) {
		wanted := e.identity.of(e.whole...)
		extra := len(got) - len(wanted)
		if e.isStable && (!e.given[0].HasIndices || repeatsIn(wanted) == 0) {
			extra = beyond(got, wanted)
		}
		if e.whole[0].DropsLast && !e.isStable {
			extra -= e.whole[0].BatchSize
		}
		if extra > padding {
			return say(Fault, "%d of %d samples are repeats that one worker on one rank does not deliver. %s", extra,
				len(got), remedy)
		}
		if own := repeatsIn(wanted); own > 0 && e.isStable {
			return say(Passed,
				"the workers and ranks add none. %d of %d samples look like another even with one worker", own,
				len(wanted))
		}
		return say(Passed, "none among %d samples", len(got))
	}
	usual, repeats := e.identity.of(e.alone[0]), repeatsIn(got)
	switch expected := repeatsIn(usual) * len(got) / max(1, len(usual)); {
	case repeats <= padding && e.isStable:
		return say(Passed, "none among %d samples", len(got))
	case repeats <= padding:
		return say(Passed, "none among the first %d samples, though random augmentation could hide some", len(got))
	case repeats > padding+expected*len(got)/max(1, len(usual))+len(got)/100:
		return say(Fault, "%d of %d samples are repeats, and with one worker %d of %d. %s", repeats, len(got),
			repeatsIn(usual), len(usual), remedy)
	}
	return say(Unchecked, "%d of the first %d samples look like another, but some do with one worker too, and %s",
		repeats, len(got), needsEpoch)
}

// evening is how many samples may be repeated or left out to make the ranks even. A batch sampler does it by whole
// batches.
func (e evidence) evening() int {
	if first := e.given[0]; first.Groups {
		return (len(e.given) - 1) * e.largestBatch()
	}
	return len(e.given) - 1
}

func (e evidence) largestBatch() (size int) {
	for _, pass := range e.given {
		size = max(size, pass.BatchSize, slices.Max(append([]int{0}, pass.Sizes...)))
	}
	return size
}

// beyond counts the samples that come more often than they are wanted, and more than once.
func beyond(got, wanted []int64) (extra int) {
	allowed := tally(wanted)
	for id, count := range tally(got) {
		extra += max(0, count-max(1, allowed[id]))
	}
	return extra
}

func (e evidence) checkOmissions() outcome {
	first := e.given[0]
	if !allComplete(e.given) || !allComplete(e.whole) {
		return say(Unchecked, needsEpoch)
	}
	got := e.identity.of(e.given...)
	total, missing := first.DatasetLength, first.DatasetLength-len(tally(got))
	if e.whole != nil {
		wanted := e.identity.of(e.whole...)
		if total, missing =
			len(wanted), len(wanted)-len(got); e.isStable && (!first.HasIndices || repeatsIn(wanted) == 0) {
			missing = len(wanted) - overlap(wanted, got)
		}
	} else if !first.HasIndices {
		return say(Unchecked, "it takes a reading with one rank; start the script without its launcher, or check a "+
			"factory with --ranks")
	}
	dropped := e.evening()
	if first.DropsLast {
		dropped = e.largestBatch() * max(1, first.Workers) * len(e.given)
	}
	switch unseen := first.DatasetLength - len(tally(got)); {
	case missing > dropped:
		return say(Fault, "%d of %d samples never arrive. Check how the data is shared out among workers and ranks",
			missing, total)
	case missing > 0:
		return say(Passed, "%d of %d samples are left out, to keep the batches or the ranks even", missing, total)
	case first.HasIndices && unseen > dropped:
		return say(Warning, "the sampler picks %d of the dataset's %d samples in an epoch", first.DatasetLength-unseen,
			first.DatasetLength)
	}
	return say(Passed, "all %d samples arrive", total)
}

func checkWorkers(passes []Pass, assumed bool) outcome {
	status := Fault
	if assumed {
		status = Warning
	}
	for rank, pass := range passes {
		busy := len(slices.DeleteFunc(slices.Clone(pass.ByWorker), func(batches int) bool { return batches == 0 }))
		switch {
		case pass.SharedQueue || pass.HasIndices:
			return say(Passed, "work is handed to the workers batch by batch")
		case pass.Workers == 1 || pass.Workers == 0 && busy == 0:
			return say(Unchecked, "it shows no PyTorch workers to compare; give --workers if it takes them")
		case pass.Shards > 0 && pass.Workers > pass.Shards:
			return say(status,
				"%d of %d workers on rank %d have no shard. Use at most %d, or split the data into more shards",
				pass.Workers-pass.Shards, pass.Workers, rank, pass.Shards)
		case busy == 0 || !pass.Complete && pass.Batches < 2*pass.Workers:
			return say(Unchecked, "it takes PyTorch 2.6 or later, and two batches for each worker")
		case busy < max(pass.Workers, len(pass.ByWorker)):
			return say(status,
				"only %d of %d workers on rank %d delivered anything. Use fewer, or split the data into more shards",
				busy, max(pass.Workers, len(pass.ByWorker)), rank)
		}
	}
	return say(Passed, "every worker delivers")
}

func checkRanks(passes []Pass) outcome {
	if len(passes) == 1 {
		return say(Unchecked, "there is one rank; give --ranks N")
	}
	var lengths []int
	for _, pass := range passes {
		if length := pass.EpochBatches; pass.Complete {
			lengths = append(lengths, pass.Batches)
		} else if length > 0 {
			lengths = append(lengths, length)
		}
	}
	switch {
	case len(lengths) < len(passes):
		return say(Unchecked, needsEpoch)
	case slices.Min(lengths) < slices.Max(lengths):
		return say(Fault,
			"the ranks end an epoch after %d to %d batches, so those with more would hang in their all-reduce. "+
				"Give each the same number, or stop all after the fewest", slices.Min(lengths), slices.Max(lengths))
	}
	return say(Passed, "each of %d ranks has %d batches", len(passes), lengths[0])
}

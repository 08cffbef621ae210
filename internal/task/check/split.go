package check

import (
	"maps"
	"slices"
	"time"
)

const (
	// Two ranks that each draw one of two shards can avoid each other, so one try would not do.
	// The last of completeTries leaves them 1 chance in 256. A part of an epoch shows less, and gets more.
	completeTries, partialTries = 4, 8
	oneSeed                     = "Shuffle with one seed that all ranks share, such as random.Random(seed + epoch), " +
		"or shuffle only after each rank has taken its share"
)

// A splitTest compares readings whose ranks are seeded differently with one whose ranks are seeded alike.
type splitTest struct {
	alike []Pass
	// marks are the identities under which nearly all samples differ. Those in usual repeat even in alike.
	marks []identity
	usual []map[int64]int
	// counted is set where the samples look alike but each look comes equally often in every epoch, as labels do.
	counted identity
}

func (e evidence) splitTest() splitTest {
	test, candidates := splitTest{alike: e.given}, []identity{e.identity}
	if !e.isStable { // any one field may be the one that no seed changes
		for _, name := range slices.Sorted(maps.Keys(e.given[0].Hashes)) {
			candidates = append(candidates, identity{name})
		}
	}
	for _, fields := range candidates {
		ids := fields.of(e.given...)
		if len(e.given[0].Hashes) > 0 && repeatsIn(ids) <= len(e.given)+len(ids)/100 {
			test.marks, test.usual = append(test.marks, fields), append(test.usual, tally(ids))
		}
	}
	if test.marks == nil && e.isStable && allComplete(e.given) &&
		maps.Equal(tally(e.identity.of(e.alone...)), tally(e.identity.of(e.reseeded...))) {
		test.counted = e.identity
	}
	return test
}

// common returns how many of a rank's samples the others have too, or 0 if padding or chance explains them.
func (s splitTest) common(own Pass, others ...Pass) (most int) {
	for i, fields := range s.marks {
		theirs, count := tally(fields.of(others...)), 0
		for _, id := range fields.of(own) {
			if theirs[id] > 0 && s.usual[i][id] < 2 {
				count++
			}
		}
		if count > len(s.alike)+own.Samples/20 {
			most = max(most, count)
		}
	}
	return most
}

// repeats returns how many samples of one reading an earlier rank has delivered too.
func (s splitTest) repeats(passes []Pass) (count int) {
	if s.counted != nil {
		dropped := 0
		if first := passes[0]; first.DropsLast {
			dropped = first.BatchSize * max(1, first.Workers) * len(passes)
		}
		if extra := beyond(s.counted.of(passes...), s.counted.of(s.alike...)); extra >= len(passes)+dropped {
			return extra
		}
	}
	for rank := 1; rank < len(passes); rank++ {
		count += s.common(passes[rank], passes[:rank]...)
	}
	return count
}

// A seededReading is a reading, with the seed of each rank's global generators.
type seededReading struct {
	seeds  []uint64
	passes []Pass
}

// colliding returns seeds under which two ranks had samples in common, though in different readings.
func (s splitTest) colliding(latest seededReading, earlier []seededReading) []uint64 {
	for _, other := range earlier {
		for rank := range latest.passes {
			if s.common(latest.passes[rank], slices.Delete(slices.Clone(other.passes), rank, rank+1)...) > 0 {
				seeds := slices.Clone(other.seeds)
				seeds[rank] = latest.seeds[rank]
				return seeds
			}
		}
	}
	return nil
}

// checkSplit looks for seeds under which the ranks deliver the same samples. Only repeats within one
// reading count, since ranks that agree on a seed among themselves get other shares in each.
func (r *reader) checkSplit(e evidence, order Order) outcome {
	ranks, test := len(e.given), e.splitTest()
	switch {
	case ranks == 1:
		return say(Unchecked, "there is one rank; give --ranks N")
	case e.given[0].IgnoresGlobalSeeds:
		return say(Passed, "the shares follow from the one seed that the loader is given")
	case e.checkDuplicates().status == Fault || e.checkSeed().status == Fault:
		return say(Unchecked,
			"it takes ranks that repeat no samples and follow their seeds; fix duplicates and seed first")
	case test.marks == nil && test.counted == nil:
		return say(Unchecked, "it takes a field that tells the samples apart, such as an id")
	}
	order.Indices = e.given[0].HasIndices
	short, tries := order, partialTries
	if allComplete(e.given) {
		tries = completeTries
	}
	if test.counted == nil {
		short.Limit = r.share() / time.Duration(tries)
	}
	readings := []seededReading{{slices.Repeat([]uint64{order.Seed}, ranks), e.given}}
	isConfirmed := false
	r.options.Say("Reading with another seed on each rank")
	for try := range r.tries(tries) {
		short.RankSeeds = make([]uint64, ranks)
		for rank := range ranks {
			short.RankSeeds[rank] = order.Seed + uint64(1+try*ranks+rank)
		}
		latest := seededReading{short.RankSeeds, r.readQuietly(r.subject, "with another seed on each rank", short)}
		passes := latest.passes
		if r.err == nil && !isConfirmed && test.repeats(passes) == 0 {
			if order.RankSeeds = test.colliding(latest, readings); order.RankSeeds != nil {
				passes, isConfirmed = r.readQuietly(r.subject, "with another seed on each rank", order), true
			}
		}
		if r.err != nil {
			return outcome{}
		}
		if repeats := test.repeats(passes); repeats > 0 {
			return say(Warning, "the split holds only if all ranks are seeded alike: with another seed for random, "+
				"NumPy and PyTorch on each, "+
				"%d of %d samples are repeats from another rank. %s", repeats, samplesIn(passes), oneSeed)
		}
		readings = append(readings, latest)
	}
	if !allComplete(e.given) {
		return say(Passed,
			"ranks with different seeds share none of their first samples, though a whole epoch could show more")
	}
	return say(Passed, "ranks with different seeds still get different samples")
}

func samplesIn(passes []Pass) (samples int) {
	for _, pass := range passes {
		samples += pass.Samples
	}
	return samples
}

package check

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// A model is a loader in memory. Its samples are numbers.
type model struct {
	ranks int
	// batches gets the rank's global generator, and one from the seed that all ranks are given.
	batches func(order Order, rank, ranks int, global, given *rand.Rand) [][]int
	// like holds what the loader says of itself.
	like Pass
	// most ends a reading early, as the budget would. isNamed hides the numbers behind hashes.
	most    int
	isNamed bool
	// label, if set, replaces the numbers. shape, if set, gives that of a batch.
	label func(sample int) int
	shape func(batch []int) int
}

func generator(seed, stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }

func (m model) Read(_ context.Context, order Order) (passes []Pass, _ error) {
	for rank := range max(1, m.ranks) {
		seed := order.Seed
		if order.RankSeeds != nil {
			seed = order.RankSeeds[rank]
		}
		pass := m.like
		pass.Hashes, pass.Complete = map[string][]int64{}, true
		for _, batch := range m.batches(order, rank, max(1, m.ranks), generator(seed, 1), generator(order.Seed, 2)) {
			if pass.Samples >= cmp.Or(order.MostSamples, m.most, mostSamples) {
				pass.Complete = false
				break
			}
			m.deliver(&pass, batch, order.Indices)
		}
		passes = append(passes, pass)
	}
	return passes, nil
}

func (m model) deliver(pass *Pass, batch []int, asIndices bool) {
	for _, sample := range batch {
		field, fingerprint := "id", int64(sample)
		switch {
		case asIndices:
			field = "index"
		case m.label != nil:
			field, fingerprint = "label", int64(m.label(sample))
		case m.isNamed:
			fingerprint |= leastHash
		}
		pass.Hashes[field] = append(pass.Hashes[field], fingerprint)
	}
	kind := Kind{Field: "x", Type: "int64", Count: len(batch), First: pass.Samples}
	if m.shape != nil {
		kind.Shape = fmt.Sprint(m.shape(batch))
	}
	pass.Kinds, pass.Sizes = append(pass.Kinds, kind), append(pass.Sizes, len(batch))
	pass.Samples, pass.Batches = pass.Samples+len(batch), pass.Batches+1
}

// expect holds a check to one outcome under many seeds, and allows no other fault.
func expect(t *testing.T, name string, m model, check, status, text string) {
	t.Helper()
	single := m
	single.ranks = 1
	for seed := range uint64(testedSeeds) {
		report, err := Run(t.Context(), m, Options{
			Seed: seed, Budget: time.Hour, Patience: time.Hour, Say: func(string) {},
			WithOneRank: func() (Subject, error) { return single, nil },
		})
		found := slices.ContainsFunc(report.Checks, func(f Finding) bool {
			return f.Check == check && f.Status == status && strings.Contains(f.Message, text)
		})
		others := slices.DeleteFunc(report.Faults(), func(fault string) bool { return fault == check })
		if err != nil || !found || len(others) > 0 {
			t.Errorf("%s, seed %d: %v %+v", name, seed, err, report.Checks)
			return
		}
	}
}

func upTo(count int) (numbers []int) {
	for number := range count {
		numbers = append(numbers, number)
	}
	return numbers
}

func shuffled[T any](items []T, by *rand.Rand) []T {
	by.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func cut(samples []int, size int) [][]int { return slices.Collect(slices.Chunk(samples, size)) }

func shareOf[T any](items []T, rank, ranks int) (own []T) {
	for i := rank; i < len(items); i += ranks {
		own = append(own, items[i])
	}
	return own
}

func TestASplitThatNeedsRanksSeededAlikeIsFound(t *testing.T) {
	splitBy := func(shards, buffer int, pick func(order Order, global, given *rand.Rand) *rand.Rand) model {
		return model{ranks: 2, batches: func(order Order, rank, ranks int, global, given *rand.Rand) [][]int {
			own := shareOf(shuffled(cut(upTo(shards*40), 40), pick(order, global, given)), rank, ranks)
			var samples []int
			for _, part := range cut(slices.Concat(own...), buffer) {
				samples = append(samples, shuffled(part, global)...)
			}
			return cut(samples, 10)
		}}
	}
	byGlobal := func(_ Order, global, _ *rand.Rand) *rand.Rand { return global }
	byGiven := func(_ Order, _, given *rand.Rand) *rand.Rand { return given }
	byBroadcast := func(order Order, _, _ *rand.Rand) *rand.Rand {
		return generator(append(order.RankSeeds, order.Seed)[0], 1)
	}
	for name, c := range map[string]struct {
		shards, ranks, most int
		label               func(int) int
	}{
		"a shard for each rank": {shards: 2, ranks: 2},
		"four ranks":            {shards: 12, ranks: 4},
		"a part of an epoch":    {shards: 16, ranks: 2, most: 80},
		"only labels":           {shards: 12, ranks: 2, label: func(sample int) int { return sample / 40 }},
	} {
		with := func(m model) model {
			m.ranks, m.most, m.label = c.ranks, c.most, c.label
			return m
		}
		expect(t, name, with(splitBy(c.shards, cmp.Or(c.most, mostSamples), byGlobal)), "rank_split", Warning,
			"only if all ranks are seeded alike")
		expect(t, name+", by the given seed", with(splitBy(c.shards, cmp.Or(c.most, mostSamples), byGiven)),
			"rank_split", Passed, "")
		expect(t, name+", by the first rank's seed", with(splitBy(c.shards, cmp.Or(c.most, mostSamples), byBroadcast)),
			"rank_split", Passed, "")
	}
}

func TestGroupedBatchesAreJudgedByTheirOrder(t *testing.T) {
	sampler, length := Pass{HasIndices: true, Groups: true}, func(batch []int) int { return slices.Max(batch) / 16 }
	// Samples are stored by length, and 16 share each.
	sorted := func(count int, by *rand.Rand) [][]int {
		samples := upTo(count)
		for _, alike := range cut(samples, 16) {
			shuffled(alike, by)
		}
		return cut(samples, 8)
	}
	bucketed := func(count int) func(Order, int, int, *rand.Rand, *rand.Rand) [][]int {
		return func(_ Order, rank, ranks int, _, given *rand.Rand) [][]int {
			all := shuffled(sorted(count, given), given)
			return shareOf(all[:len(all)/ranks*ranks], rank, ranks)
		}
	}
	inOrder := func(_ Order, _, _ int, global, _ *rand.Rand) [][]int { return sorted(1600, global) }
	slabs := func(_ Order, _, _ int, global, _ *rand.Rand) [][]int { return shuffled(cut(upTo(1600), 8), global) }
	unchanging := func(Order, int, int, *rand.Rand, *rand.Rand) [][]int {
		return shuffled(cut(upTo(1600), 8), generator(0, 0))
	}
	class, isLong := func(sample int) int { return sample / 160 }, func(batch []int) int { return batch[0] / 1440 }
	for name, c := range map[string]struct {
		model
		status, text string
	}{
		"buckets":     {model{like: sampler, shape: length, batches: bucketed(1600)}, Passed, "grouped"},
		"few batches": {model{like: sampler, shape: length, batches: bucketed(128)}, Passed, ""},
		"a batch left over": {
			model{like: sampler, shape: length, batches: bucketed(1600), ranks: 3}, Passed, "grouped",
		},
		"a rare bucket": {model{like: sampler, shape: isLong, batches: bucketed(1600)}, Passed, "grouped"},
		"by class":      {model{like: sampler, label: class, batches: bucketed(1600)}, Passed, "grouped"},
		"fixed buckets": {model{like: sampler, shape: length, batches: slabs}, Passed, "grouped"},
		"a flat sampler": {
			model{like: Pass{HasIndices: true}, shape: length, batches: bucketed(1600)}, Passed, "grouped",
		},
		"a stream of buckets":    {model{shape: length, batches: bucketed(1600)}, Passed, "grouped"},
		"buckets left in order":  {model{like: sampler, shape: length, batches: inOrder}, Fault, mixBatches},
		"one order of buckets":   {model{like: sampler, shape: length, batches: unchanging}, Warning, "same order"},
		"slabs":                  {model{like: sampler, batches: slabs}, Warning, "same samples in every epoch"},
		"slabs of one class":     {model{like: sampler, label: class, batches: slabs}, Fault, "same label"},
		"shards of a batch each": {model{shape: length, batches: slabs}, Fault, "order of whole shards"},
	} {
		expect(t, name, c.model, "shuffle", c.status, c.text)
	}
}

func TestFewPlainShardsGetOneVerdictUnderEverySeed(t *testing.T) {
	for shards := 1; shards <= 4; shards++ {
		for _, isNamed := range []bool{false, true} {
			m := model{isNamed: isNamed, batches: func(_ Order, _, _ int, _, given *rand.Rand) [][]int {
				return cut(slices.Concat(shuffled(cut(upTo(shards*100), 100), given)...), 10)
			}}
			name := fmt.Sprintf("%d shards, named %t", shards, isNamed)
			if shards == 1 {
				expect(t, name, m, "shuffle", Warning, "the same order")
				continue
			}
			expect(t, name, m, "shuffle", Fault, "only the order of whole shards")
			m.most = 60
			expect(t, name+", in part", m, "shuffle", Warning, "only the order of whole shards")
		}
	}
}

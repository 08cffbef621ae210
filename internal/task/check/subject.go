// Package check reads a loader several times over, and says what is wrong with its data.
package check

import (
	"context"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// mostSamples bounds the memory of one pass.
const mostSamples = 2_000_000

// A Subject is a loader whose samples can be seen.
type Subject interface {
	// Read returns a Pass for each rank. Its error is a *Hang if a loader was built and then hung.
	Read(ctx context.Context, order Order) ([]Pass, error)
}

// An Order says how to read.
type Order struct {
	Config probe.Config
	Seed   uint64
	Epoch  int
	// Limit ends a pass that has not ended, counted from its first batch.
	Limit time.Duration
	// MostSamples ends it too. The default is as many as fit in memory.
	MostSamples int
	// RankSeeds, if set, holds the seed of each rank's global generators. A seed that the loader is given stays Seed.
	RankSeeds []uint64
	// NoWorkers reads in the loop's own process, even if Config has no knob for that.
	NoWorkers bool
	// A loader that neither delivers nor works for Idle has hung, and after Locked if it waits for a lock.
	Idle, Locked time.Duration
	// Indices reads what the sampler picks, and loads nothing.
	Indices bool
	// ResumeAfter saves the state after that many batches, and has a new loader go on from it.
	ResumeAfter int
	// Keep is the number of samples to put in Saved.
	Keep int
}

// A Pass is what one rank's loader delivered.
type Pass struct {
	// Hashes holds each field's fingerprint in each sample. A whole number is its own.
	Hashes map[string][]int64 `json:"hashes"`
	Kinds  []Kind             `json:"kinds"`
	// Complete says that the epoch ended.
	Complete          bool    `json:"complete"`
	Samples           int     `json:"samples"`
	Batches           int     `json:"batches"`
	FirstBatchSeconds float64 `json:"first_batch_seconds"`
	Seconds           float64 `json:"seconds"`
	// Sizes holds the number of samples in each batch.
	Sizes []int `json:"sizes"`
	// IgnoresGlobalSeeds says that the loader draws only from the seed that it is given.
	IgnoresGlobalSeeds bool `json:"-"`
	// ByWorker holds each worker's batches, up to the last that delivered any.
	ByWorker []int `json:"by_worker"`
	// SharedQueue says that the workers take their work from one queue, so that none can go without.
	SharedQueue bool `json:"-"`
	// Before and Expected are what a first loader delivered before and after its state was saved.
	Before   *Pass `json:"before"`
	Expected *Pass `json:"expected"`
	// Saved holds files, by their names.
	Saved map[string][]byte `json:"-"`
	// Damage names the files that were passed over, in this reading or an earlier one.
	Damage string `json:"-"`

	// These are what the loader says of itself. A zero is unknown.
	Workers       int  `json:"workers"`
	BatchSize     int  `json:"batch_size"`
	Shards        int  `json:"shards"`
	DropsLast     bool `json:"drops_last"`
	EpochBatches  int  `json:"epoch_batches"`
	DatasetLength int  `json:"dataset_length"`
	HasIndices    bool `json:"has_indices"`
	// Groups says that a batch sampler of the user's own picks the samples of each batch.
	Groups bool `json:"groups"`
	// State is "loader" or "dataset": what has state_dict.
	State string `json:"state"`
}

// A Kind is a type and a shape that some samples have in a field.
type Kind struct {
	Field string `json:"field"`
	Type  string `json:"type"`
	Shape string `json:"shape"`
	Count int    `json:"count"`
	// First is the number of the first such sample in the pass.
	First int `json:"first"`
}

// Package builtin probes the loader of package stream.
package builtin

import (
	"context"
	"iter"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/stream"
)

// side is the size to which images are scaled, as for an ImageNet model.
const side = 224

// SampleBytes is the memory that one decoded sample takes.
const SampleBytes = side * side * 4

// Defaults returns the baseline: one worker, and the defaults of package stream.
func Defaults() probe.Config {
	return probe.Config{
		probe.Workers:    1,
		probe.Prefetch:   stream.DefaultPrefetch,
		probe.BatchSize:  stream.DefaultBatchSize,
		probe.BufferSize: stream.DefaultBufferSize,
	}
}

// An Objective is the built-in loader on one dataset.
type Objective struct {
	dataset *stream.Dataset
}

// Open lists the images and tar shards at the given paths.
func Open(paths ...string) (*Objective, error) {
	dataset, err := stream.Open(paths...)
	if err != nil {
		return nil, err
	}
	return &Objective{dataset}, nil
}

// Run implements probe.Objective.
func (o *Objective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	seed := request.Seed
	recorder.Payload(probe.Payload{PrivateBytes: int64(request.Config.Int(probe.BatchSize)) * SampleBytes})
	return probe.Pipeline(func(ctx context.Context, config probe.Config) iter.Seq2[int, error] {
		seed++
		options := stream.Options{
			Workers:    config.Int(probe.Workers),
			Prefetch:   config.Int(probe.Prefetch),
			BatchSize:  config.Int(probe.BatchSize),
			BufferSize: config.Int(probe.BufferSize),
			Side:       side,
			Seed:       seed,
		}
		return func(yield func(int, error) bool) {
			for batch, err := range o.dataset.Batches(ctx, options) {
				if !yield(len(batch), err) {
					return
				}
			}
		}
	}).Run(ctx, request, recorder)
}

package stream_test

import (
	"context"

	"github.com/feedtune/feedtune/stream"
)

// A pass can skip damaged samples, and a later one can go on from any batch.
func Example() {
	dataset, err := stream.Open("shards/train-{000..015}.tar")
	if err != nil {
		panic(err)
	}
	defer dataset.Close()
	options := stream.Options{Workers: 4, BatchSize: 64, SkipDamaged: true, Only: nil}
	for batch, err := range dataset.Batches(context.Background(), options) {
		if err != nil {
			panic(err)
		}
		options.From = new(batch.Position()) // a checkpoint would store this as JSON
		batch.Release()
	}
}

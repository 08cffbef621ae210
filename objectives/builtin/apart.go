package builtin

import (
	"context"
	"iter"
	"sync"

	"github.com/feedtune/feedtune/stream"
)

// Apart gives each worker a pass of its own over its share of the files, as the ranks of a job have.
// One pass splits its shards on one goroutine, which a large machine would outrun.
func (o *Objective) Apart() { o.isApart = true }

func (o *Objective) batches(ctx context.Context, options stream.Options) iter.Seq2[stream.Batch, error] {
	if !o.isApart || options.Workers <= 1 {
		return o.dataset.Batches(ctx, options)
	}
	type delivery struct {
		batch stream.Batch
		err   error
	}
	return func(yield func(stream.Batch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		passes := make([]chan delivery, options.Workers)
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		for rank := range passes {
			own, deliveries := options, make(chan delivery)
			own.Workers, own.Rank, own.WorldSize, passes[rank] = 1, rank, len(passes), deliveries
			running.Go(func() {
				defer close(deliveries)
				for batch, err := range o.dataset.Batches(ctx, own) {
					select {
					case deliveries <- delivery{batch, err}:
					case <-ctx.Done():
						return
					}
				}
			})
		}
		for delivered := true; delivered; { // in turn, since a rate is taken over whole rounds
			delivered = false
			for _, deliveries := range passes {
				next, open := <-deliveries
				if delivered = delivered || open; open && (!yield(next.batch, next.err) || next.err != nil) {
					return
				}
			}
		}
	}
}

package stream

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
)

// The values that a zero in Options stands for.
const (
	DefaultPrefetch   = 2
	DefaultBatchSize  = 32
	DefaultBufferSize = 64 << 10
)

// Options are the loader's settings. They change its speed, and never which
// samples arrive or in what order.
type Options struct {
	// Workers is the number of goroutines that decode. With 0, the consumer does it all.
	Workers int
	// Prefetch is the number of batches in flight for each worker.
	Prefetch  int
	BatchSize int
	// BufferSize is the number of bytes read from a file at once.
	BufferSize int
	// Side scales every image to Side x Side RGBA. With 0, images stay as decoded.
	Side int
	// Seed sets the order of the files.
	Seed uint64
}

// A Batch holds BatchSize samples. The last of a pass may hold fewer.
type Batch []Sample

// Batches makes one pass over the dataset. An error ends the pass. No goroutine
// outlives the loop.
func (d *Dataset) Batches(ctx context.Context, options Options) iter.Seq2[Batch, error] {
	options.Prefetch = cmp.Or(options.Prefetch, DefaultPrefetch)
	options.BatchSize = cmp.Or(options.BatchSize, DefaultBatchSize)
	options.BufferSize = cmp.Or(options.BufferSize, DefaultBufferSize)
	return func(yield func(Batch, error) bool) {
		if min(options.Workers, options.Prefetch, options.BatchSize, options.BufferSize, options.Side) < 0 {
			yield(nil, fmt.Errorf("stream: no option may be negative: %+v", options))
			return
		}
		jobs := d.jobs(options)
		if options.Workers > 0 {
			jobs = inParallel(ctx, jobs, options)
		}
		for j := range jobs {
			if options.Workers == 0 {
				j.decode(ctx, options)
			}
			if !yield(j.batch, j.err) || j.err != nil {
				return
			}
		}
		if ctx.Err() != nil {
			yield(nil, ctx.Err())
		}
	}
}

// A job is one batch on its way through the pipeline.
type job struct {
	records []record
	batch   Batch
	err     error
	done    chan struct{}
}

func (j *job) decode(ctx context.Context, options Options) {
	if j.err == nil {
		j.batch, j.err = decodeBatch(ctx, j.records, options)
	}
	j.records = nil
}

func (d *Dataset) jobs(options Options) iter.Seq[*job] {
	return func(yield func(*job) bool) {
		next := &job{}
		for r, err := range d.records(options) {
			if err != nil {
				yield(&job{err: err})
				return
			}
			if next.records = append(next.records, r); len(next.records) == options.BatchSize {
				if !yield(next) {
					return
				}
				next = &job{}
			}
		}
		if len(next.records) > 0 {
			yield(next)
		}
	}
}

// inParallel reads jobs on one goroutine, decodes them on the workers, and
// yields them in their first order.
func inParallel(ctx context.Context, jobs iter.Seq[*job], options Options) iter.Seq[*job] {
	return func(yield func(*job) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		depth := options.Workers * options.Prefetch
		slots := make(chan struct{}, depth)
		waiting, ordered := make(chan *job, depth), make(chan *job, depth)
		running.Go(func() {
			defer close(ordered)
			defer close(waiting)
			for j := range jobs {
				select {
				case slots <- struct{}{}:
				case <-ctx.Done():
					return
				}
				j.done = make(chan struct{})
				waiting <- j
				ordered <- j
			}
		})
		for range options.Workers {
			running.Go(func() {
				for j := range waiting {
					j.decode(ctx, options)
					close(j.done)
				}
			})
		}
		for j := range ordered {
			<-j.done
			<-slots
			if !yield(j) {
				return
			}
		}
	}
}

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
	// DefaultRemoteBufferSize is for a dataset with remote files, where each read is a request.
	DefaultRemoteBufferSize = 1 << 20
)

// Options are the loader's settings. The first four change its speed, and never
// which samples arrive or in what order.
//
// A pass holds Workers x Prefetch batches, at most twice as many reads of
// BufferSize, ShuffleBuffer undecoded records, and one Parquet row group.
type Options struct {
	// Workers is the number of reads at once, and of goroutines that decode. With 0, the consumer does it all.
	Workers int
	// Prefetch is the number of batches, and of reads, that each worker may be ahead.
	Prefetch  int
	BatchSize int
	// BufferSize is the number of bytes read from a file, or asked of a server, at once.
	BufferSize int
	// Side scales every image to Side x Side RGBA. With 0, images stay as decoded.
	Side int
	// Seed sets the order of the files, and that within the shuffle buffer.
	Seed uint64
	// ShuffleBuffer is the number of neighbouring samples that are permuted among each other.
	ShuffleBuffer int
	// Undecoded leaves images in Fields, as bytes.
	Undecoded bool
	// Rank, from 0, takes its share of the samples among WorldSize passes with one Seed.
	// The shares are whole files where there are enough, so their lengths may differ.
	Rank, WorldSize int
	// Only, if set, leaves out the other samples.
	Only *Filter
	// SkipDamaged passes over a sample that cannot be decoded, and the rest of a shard that cannot be
	// split, where either would end the pass. Its batch is then shorter. Dataset.Damaged names them.
	SkipDamaged bool
	// From resumes a pass. Only the samples of one shuffle buffer are read again,
	// and the start of their row group or compressed shard.
	From *Position
}

func (d *Dataset) complete(o Options) (Options, error) {
	if min(o.Workers, o.Prefetch, o.BatchSize, o.BufferSize, o.Side, o.ShuffleBuffer, o.Rank, o.WorldSize) < 0 {
		return o, fmt.Errorf("stream: no option may be negative: %+v", o)
	}
	if o.BufferSize == 0 && d.isRemote() {
		o.BufferSize = DefaultRemoteBufferSize
	}
	o.Prefetch, o.BatchSize, o.BufferSize = cmp.Or(o.Prefetch, DefaultPrefetch), cmp.Or(o.BatchSize, DefaultBatchSize),
		cmp.Or(o.BufferSize, DefaultBufferSize)
	if o.ShuffleBuffer, o.WorldSize = max(1, o.ShuffleBuffer), max(1, o.WorldSize); o.Rank >= o.WorldSize {
		return o, fmt.Errorf("stream: Rank is %d, and must be below WorldSize, which is %d", o.Rank, o.WorldSize)
	}
	return o, nil
}

// A Batch holds BatchSize samples. The last of a pass may hold fewer.
type Batch []Sample

// Batches makes one pass over the dataset. An error ends the pass. No goroutine
// outlives the loop, apart from those of connections that wait for reuse or Close.
func (d *Dataset) Batches(ctx context.Context, options Options) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		options, err := d.complete(options)
		var from *Position
		if err == nil {
			from, err = d.start(options)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		timer := &splitter{times: timesOf(ctx)}
		jobs := d.jobs(shuffled(d.records(ctx, from.Block, options, timer), from, options), options.BatchSize, timer)
		if options.Workers > 0 {
			jobs = inParallel(ctx, jobs, options)
		}
		for j := range jobs {
			if options.Workers == 0 {
				j.decode(ctx, options)
			}
			if j.err == nil && len(j.batch) == 0 {
				continue
			}
			if !yield(j.batch, j.err) || j.err != nil {
				cancel() // before the loop waits for reads that may have stalled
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
	dataset *Dataset
	records []record
	batch   Batch
	err     error
	done    chan struct{}
}

func (j *job) decode(ctx context.Context, options Options) {
	if j.err == nil {
		j.batch, j.err = j.dataset.decodeBatch(ctx, j.records, options)
	}
	j.records = nil
}

func (d *Dataset) jobs(records iter.Seq2[record, error], size int, timer *splitter) iter.Seq[*job] {
	return func(yield func(*job) bool) {
		var next []record
		timer.start()
		for r, err := range records {
			if err != nil {
				yield(&job{err: err})
				return
			}
			if next == nil {
				next = make([]record, 0, min(size, 4096))
			}
			if next = append(next, r); len(next) == size {
				if timer.stop(); !yield(&job{dataset: d, records: next}) {
					return
				}
				timer.start()
				next = nil
			}
		}
		if timer.stop(); len(next) > 0 {
			yield(&job{dataset: d, records: next})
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

package stream

import (
	"context"
	"io"
	"sync"
	"time"
)

// leastFirstRead keeps the staggered first reads from being mere overhead.
const leastFirstRead = 32 << 10

// A readAhead turns a list of shards into their bytes, in order. The workers read
// chunks of BufferSize in parallel, on into the next shards. It aims at Workers x
// Prefetch chunks, and at twice that while its reader waits, so that a late read leaves no worker idle.
// It is for one goroutine.
type readAhead struct {
	ctx      context.Context
	cancel   context.CancelFunc
	dataset  *Dataset
	options  Options
	splitter *splitter

	upcoming []*file
	// window holds the shards that have been opened, the present one first.
	window             []*shardReader
	aim, held, started int
	// usualSize stands in for that of a shard whose first reply has not come, or is -1.
	usualSize int64

	// queue is nil without workers.
	queue chan *chunk
	spare chan []byte
	// progress says that some chunk has been read.
	progress chan struct{}
	workers  sync.WaitGroup
}

// A chunk is one read.
type chunk struct {
	shard  *shardReader
	offset int64
	length int
	// after is the chunk that must be read first, if any.
	after *chunk

	done chan struct{}
	data []byte
	// isLast says that the file ended within this chunk.
	isLast bool
	err    error
}

func (c *chunk) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// newReadAhead starts the first of the shards at offset. It must be closed.
func newReadAhead(
	ctx context.Context, d *Dataset, shards []*file, offset int64, options Options, timer *splitter,
) *readAhead {
	a := &readAhead{
		dataset: d, splitter: timer, options: options, upcoming: shards, aim: max(1, options.Workers*options.Prefetch),
		usualSize: -1,
	}
	a.ctx, a.cancel = context.WithCancel(ctx)
	a.spare, a.progress = make(chan []byte, a.aim+1), make(chan struct{}, 1)
	if options.Workers > 0 {
		a.queue = make(chan *chunk, 2*a.aim+1)
	}
	for range options.Workers {
		a.workers.Go(func() {
			for c := range a.queue {
				a.fetch(c)
				select {
				case a.progress <- struct{}{}:
				default:
				}
			}
		})
	}
	if len(shards) > 0 {
		a.openNext(offset)
	}
	return a
}

func (a *readAhead) close() {
	if a.cancel(); a.queue != nil {
		close(a.queue)
	}
	a.workers.Wait()
	for _, s := range a.window {
		s.close()
	}
}

// present returns the reader of the first shard that has not been finished.
func (a *readAhead) present() *shardReader {
	if len(a.window) == 0 {
		a.openNext(0)
	}
	return a.window[0]
}

// finish reads the present shard to its end, so that no worker still uses it, and moves on.
func (a *readAhead) finish() error {
	s := a.present()
	if _, err := io.Copy(io.Discard, s); err != nil {
		return err
	}
	s.close()
	a.window = a.window[1:]
	return nil
}

func (a *readAhead) openNext(offset int64) {
	s := &shardReader{ahead: a, file: a.upcoming[0], position: offset, planned: offset}
	a.upcoming, a.window = a.upcoming[1:], append(a.window, s)
	s.first = a.plan(s, a.options.BufferSize)
}

// await returns once a chunk has been read, and plans further ones meanwhile.
func (a *readAhead) await(c *chunk) {
	began := time.Now()
	if a.queue == nil {
		a.fetch(c)
	}
	for !c.isDone() {
		select {
		case <-c.done:
		case <-a.progress:
			a.topUp(2 * a.aim)
		}
	}
	a.splitter.waited += time.Since(began)
}

// topUp plans up to aim chunks, in the order in which they will be needed.
func (a *readAhead) topUp(aim int) {
	for i, planned := 0, 0; planned < aim; i++ {
		if i == len(a.window) {
			if len(a.upcoming) == 0 || a.held >= 2*a.aim {
				return
			}
			a.openNext(0)
		}
		s := a.window[i]
		if !s.first.isDone() {
			size := s.file.size
			if size < 0 {
				size = a.usualSize
			}
			if planned += int(size/int64(a.options.BufferSize)) + 1; size < 0 {
				return
			}
			continue
		}
		if s.first.err != nil {
			return
		}
		a.usualSize = s.about.size
		for s.unplanned() > 0 && planned+len(s.chunks) < aim && (a.held < 2*a.aim || i == 0 && len(s.chunks) == 0) {
			a.plan(s, int(min(int64(a.options.BufferSize), s.unplanned())))
		}
		planned += len(s.chunks)
	}
}

func (a *readAhead) plan(s *shardReader, length int) *chunk {
	// Reads of one size that start together end together, and the consumer would starve in between.
	if a.started++; a.started < a.options.Workers && s.file.remote != nil {
		length = min(length, max(leastFirstRead, a.options.BufferSize/a.options.Workers*a.started))
	}
	c := &chunk{shard: s, offset: s.planned, length: length, done: make(chan struct{})}
	if s.first != nil && s.about.inOrder && len(s.chunks) > 0 {
		c.after = s.chunks[len(s.chunks)-1]
	}
	s.chunks, s.planned = append(s.chunks, c), s.planned+int64(length)
	if a.held++; a.queue != nil {
		a.queue <- c
	}
	return c
}

func (a *readAhead) fetch(c *chunk) {
	defer close(c.done)
	s := c.shard
	if earlier := c.after; earlier != nil {
		<-earlier.done // it is ahead in the queue
		if c.after, c.err = nil, earlier.err; c.err != nil || earlier.isLast {
			c.isLast = true
			return
		}
	}
	defer lap(&timesOf(a.ctx).Reading, time.Now())
	isFirst := s.handle == nil
	if c.err = a.ctx.Err(); c.err == nil && isFirst {
		s.handle, c.err = a.dataset.open(s.file)
	}
	if c.err != nil {
		return
	}
	length := c.length
	if isFirst && s.handle.about().size >= 0 {
		length = int(max(0, min(int64(length), s.handle.about().size-c.offset)))
	}
	buffer := a.buffer(length)
	n, err := s.handle.read(a.ctx, buffer, c.offset)
	if c.data, c.err, c.isLast = buffer[:n], err, n < c.length; isFirst && err == nil {
		c.err = s.learn(a.ctx, c)
	}
}

func (a *readAhead) buffer(length int) []byte {
	select {
	case buffer := <-a.spare:
		if cap(buffer) >= length {
			return buffer[:length]
		}
	default:
	}
	return make([]byte, length)
}

func (a *readAhead) release(c *chunk) {
	a.held--
	select {
	case a.spare <- c.data:
	default:
	}
	c.data = nil
}

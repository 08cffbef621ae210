package stream

import (
	"context"
	"sync/atomic"
	"time"
)

// Times sums the nanoseconds that a pass spends on each stage, over all its goroutines.
// Decoding includes decompressing the shards and splitting them into records.
type Times struct {
	Reading, Decoding, Scaling atomic.Int64
}

type timesKey struct{}

// WithTimes returns a context under which Batches adds to times.
func WithTimes(ctx context.Context, times *Times) context.Context {
	return context.WithValue(ctx, timesKey{}, times)
}

func timesOf(ctx context.Context) *Times {
	if times, ok := ctx.Value(timesKey{}).(*Times); ok {
		return times
	}
	return new(Times)
}

// A splitter times the one goroutine that turns shards into records, without its waits for their bytes.
type splitter struct {
	times  *Times
	began  time.Time
	waited time.Duration
}

func (s *splitter) start() { s.began, s.waited = time.Now(), 0 }

func (s *splitter) stop() { s.times.Decoding.Add(int64(time.Since(s.began) - s.waited)) }

// lap adds the time since began to a stage, and returns the present.
func lap(stage *atomic.Int64, began time.Time) time.Time {
	now := time.Now()
	stage.Add(int64(now.Sub(began)))
	return now
}

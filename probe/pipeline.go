package probe

import (
	"context"
	"iter"
	"os"
	"runtime/debug"
	"time"
)

// A Pipeline makes an Objective of any Go loader. The function starts one pass
// over the data under a configuration, and yields the number of samples in each
// batch. It must stop its goroutines when the loop ends or ctx is done. It is
// called again if the data runs out before the probe does.
type Pipeline func(ctx context.Context, config Config) iter.Seq2[int, error]

// Run implements Objective.
func (p Pipeline) Run(ctx context.Context, request Request, recorder *Recorder) error {
	debug.FreeOSMemory() // or this probe would be charged with the queues of the last
	recorder.Watch(os.Getpid())
	recorder.Loader(Loader{})
	start := time.Now()
	var asked, overslept time.Duration
	for epoch := 0; ; epoch++ {
		delivered := 0
		for samples, err := range p(ctx, request.Config) {
			if err != nil {
				return err
			}
			arrived := time.Since(start)
			end := arrived
			if request.Step > 0 {
				// Sleeps run over, so each one is shortened by the excess of the last.
				due := request.Step - min(overslept, request.Step/2)
				sleep(ctx, due)
				end = time.Since(start)
				overslept = end - arrived - due
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			batch := Batch{End: end, Wait: arrived - asked, Samples: samples, NewEpoch: epoch > 0 && delivered == 0}
			if !recorder.Batch(batch) {
				recorder.Fill(ctx, func() {})
				return nil
			}
			asked = end
			delivered++
		}
		if delivered == 0 {
			return ctx.Err()
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

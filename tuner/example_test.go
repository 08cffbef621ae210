package tuner_test

import (
	"context"
	"fmt"
	"iter"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// fetchAll stands for your own pipeline: workers that each take 20 ms to fetch a batch of 10.
func fetchAll(ctx context.Context, config probe.Config) iter.Seq2[int, error] {
	return func(yield func(samples int, err error) bool) {
		var workers sync.WaitGroup
		defer workers.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()

		batches := make(chan []string)
		for range config.Int(probe.Workers) {
			workers.Go(func() {
				for ctx.Err() == nil {
					time.Sleep(20 * time.Millisecond)
					select {
					case batches <- make([]string, 10):
					case <-ctx.Done():
					}
				}
			})
		}
		for {
			select {
			case batch := <-batches:
				if !yield(len(batch), nil) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// Any Go pipeline can be tuned: say how many samples each batch holds.
func Example() {
	study, err := tuner.Tune(context.Background(), probe.Pipeline(fetchAll), tuner.Options{
		Definition: tuner.Definition{
			Space: tuner.Space{{Name: probe.Workers, Values: probe.Values{1, 2, 8}}},
		},
		Budget: 5 * time.Second,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(study.Baseline.Config, "->", study.Best.Config)
	// Output: workers=1 -> workers=8
}

// A program that takes the measurements itself asks and tells in turn.
func ExampleOpen() {
	folder, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(folder)
	db, err := storage.Open(filepath.Join(folder, "studies.db"))
	if err != nil {
		panic(err)
	}
	defer db.Close()

	ctx, objective := context.Background(), probe.Objective(probe.Pipeline(fetchAll))
	open, err := tuner.Open(ctx, tuner.Subject{}, tuner.Options{
		Definition: tuner.Definition{Space: tuner.Space{{Name: probe.Workers, Values: probe.Values{1, 8}}}},
		Storage:    db,
		Budget:     2 * time.Second,
	})
	if err != nil {
		panic(err)
	}
	for next, more := open.Ask(); more; next, more = open.Ask() {
		switch {
		case next.Pause > 0:
			probe.Pause(ctx, objective, next.Pause)
		case next.Phase == tuner.PhaseCheck:
			_ = open.Tell(probe.Compare(ctx, objective, next.Request, next.Plan))
		default:
			_ = open.Tell(probe.Measure(ctx, objective, next.Request, next.Plan)) // Close returns any error
		}
	}
	study, err := open.Close()
	fmt.Println(study.Best.Config, err)
	// Output: workers=8 <nil>
}

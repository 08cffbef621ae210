// Package simulate is a DataLoader on a virtual clock, for tests. Unlike a replay it
// has queues, so its batches pile up and its workers wait as real ones do.
package simulate

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// A Loader is an Objective.
type Loader struct {
	// Load is the time that a worker takes for a batch of an epoch.
	Load func(config probe.Config, batch int) time.Duration
	// Step, if set, is the consumer's time for a batch of the run.
	Step func(batch int) time.Duration
	// Can holds its abilities. With Supply its Step counts as a real one.
	Can probe.Abilities
	// Fail, if set, may refuse a configuration.
	Fail func(config probe.Config) error
	// Usage, if set, is called for each run.
	Usage func(config probe.Config) host.Usage
	// Fingerprints, if set, is called for each run. Requests has each batch make one.
	Fingerprints func(probe.Request) probe.Fingerprints
	Requests     bool
	// Cache is what its probes of the cache find. A later epoch spares its Load that HitShare.
	Cache probe.CacheUse
	// Start is paid at each epoch's start. EpochBatches of 0 is an endless stream.
	Start        time.Duration
	EpochBatches int
	// Noise is the spread of log(rate) between runs, and Jitter that between batches.
	Noise, Jitter float64
	About         probe.Loader
	// If Life is set, the job ends after that many batches, of which some are Left. Another takes Restart to begin.
	Life, Left int
	Restart    time.Duration

	// Runs lists the requests so far.
	Runs []probe.Request
	now  time.Duration
}

// PerSample returns a Load that takes d for each sample.
func PerSample(d time.Duration) func(probe.Config, int) time.Duration {
	return func(config probe.Config, _ int) time.Duration { return d * time.Duration(batchSize(config)) }
}

func batchSize(config probe.Config) int { return max(1, config.Int(probe.BatchSize)) }

// Now implements probe.VirtualClock.
func (l *Loader) Now() time.Duration { return l.now }

// Abilities implements probe.Diagnosable.
func (l *Loader) Abilities() probe.Abilities { return l.Can }

// RestartTime implements probe.Restarter.
func (l *Loader) RestartTime() time.Duration {
	if l.Life > 0 && l.Left == 0 {
		return l.Restart
	}
	return 0
}

// Sleep implements probe.Sleeper.
func (l *Loader) Sleep(d time.Duration) { l.now += d }

// Run implements probe.Objective.
func (l *Loader) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	l.Runs = append(l.Runs, request)
	if l.Fail != nil {
		if err := l.Fail(request.Config); err != nil {
			l.now += l.Start
			return err
		}
	}
	if l.Usage != nil {
		recorder.Usage(l.Usage(request.Config))
	}
	if l.Fingerprints != nil {
		recorder.Fingerprints(l.Fingerprints(request))
	}
	recorder.Loader(l.About)
	rng := rand.New(rand.NewPCG(request.Seed, 1))
	factor := math.Exp(l.Noise * rng.NormFloat64())
	if request.Epoch != probe.WithoutCache {
		recorder.CacheUse(l.Cache)
	}
	spared := 0.0
	if request.Epoch == probe.LaterEpoch {
		spared = l.Cache.HitShare
	}
	load := func(batch int) time.Duration {
		if request.Cached && batch > 0 {
			return 0
		}
		seconds := float64(l.Load(request.Config, batch)) * factor * (1 - spared)
		return time.Duration(seconds * math.Exp(l.Jitter*rng.NormFloat64()))
	}
	start, isFresh := l.now, l.RestartTime() > 0
	var queue Queue
	for n := 0; ctx.Err() == nil; n++ {
		if l.Life > 0 && l.Left == 0 {
			if n > 0 && recorder.JobEnded(isFresh, l.Restart) {
				return nil
			}
			l.now, l.Left = l.now+min(l.Restart, recorder.TimeLeft()), l.Life
			start, isFresh, n, spared = l.now, true, 0, 0 // its cache has ended with it
			recorder.Restart()
			recorder.Started(l.Restart)
		}
		if n == 0 || queue.Delivered() == l.EpochBatches {
			queue = Queue{
				Workers: request.Config.Int(probe.Workers), Prefetch: request.Config.Int(probe.Prefetch),
				Started: l.now + l.Start,
			}
		}
		i := queue.Delivered()
		l.Left--
		wait, step := queue.Take(l.now, load(i)), request.Step
		if l.Step != nil && !request.Supply {
			step += l.Step(n)
		}
		if left := recorder.TimeLeft(); wait+step > left {
			l.now += left
			return nil
		}
		if l.Requests {
			recorder.Traffic(probe.Traffic{Requests: 1})
		}
		l.now += wait + step
		if !recorder.Batch(probe.Batch{
			End: l.now - start, Wait: wait, Samples: batchSize(request.Config), NewEpoch: i == 0 && n > 0,
		}) {
			return nil
		}
	}
	return ctx.Err()
}

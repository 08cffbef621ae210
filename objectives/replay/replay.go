// Package replay plays a recorded landscape on a virtual clock, so that a whole
// study takes milliseconds and runs the very code that a live one does.
package replay

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// An Objective replays one landscape. It is for one goroutine.
type Objective struct {
	// FreshProcess makes every probe pay for a process, as a tuner that runs a script does.
	FreshProcess bool

	landscape *Landscape
	now       time.Duration
	warm      bool
}

// New returns a replay of a validated landscape, with its clock at 0.
func New(landscape *Landscape) *Objective { return &Objective{landscape: landscape} }

// Now implements probe.VirtualClock.
func (o *Objective) Now() time.Duration { return o.now }

// Sleep implements probe.Sleeper.
func (o *Objective) Sleep(d time.Duration) { o.now += d }

// Run implements probe.Objective. A probe draws one factor for its noise, plays
// the batches in order, and then repeats the steady ones.
func (o *Objective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	point := o.landscape.Find(request.Config)
	if point == nil {
		return fmt.Errorf("the landscape has no run of %s", request.Config)
	}
	// pass reports whether the time was left. If not, the probe ends at its limit, as a live one does.
	pass := func(d time.Duration) bool {
		left := recorder.TimeLeft()
		o.now += min(d, left)
		return d <= left
	}
	if !o.warm || o.FreshProcess {
		if o.warm = pass(milliseconds(o.landscape.ProcessStartMS)); !o.warm {
			return nil
		}
	}
	if point.Failure != "" {
		o.warm = false
		pass(milliseconds(point.StopMS))
		return &probe.Failure{Code: point.Failure, Message: "it failed when it was recorded"}
	}
	defer func() { o.now += milliseconds(point.StopMS) }()
	recorder.Loader(probe.Loader{})
	recorder.Usage(host.Usage{Cores: point.Cores})
	factor := math.Exp(rand.New(rand.NewPCG(request.Seed, 0)).NormFloat64() * o.landscape.NoiseSD)
	start := o.now
	for i := 0; ctx.Err() == nil; i++ {
		if i == len(point.WaitMS) {
			i = point.SteadyFrom
		}
		wait := milliseconds(point.WaitMS[i] * factor)
		if !pass(wait + milliseconds(point.StepMS[i]*factor)) {
			return nil
		}
		batch := probe.Batch{End: o.now - start, Wait: wait, Samples: max(1, point.Config.Int(probe.BatchSize))}
		if point.Samples != nil {
			batch.Samples = point.Samples[i]
		}
		if !recorder.Batch(batch) {
			return nil
		}
	}
	return ctx.Err()
}

func milliseconds(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

// Package probe measures one configuration of a loader. It is the only place
// that turns batch times into a rate.
package probe

import (
	"context"
	"time"
)

// An Objective is something that can be probed. It holds no statistics.
type Objective interface {
	// Run starts the loader that request describes and passes each batch to
	// recorder.Batch, until that returns false or ctx ends. It then shuts the
	// loader down. An error that is a *Failure keeps its code.
	Run(ctx context.Context, request Request, recorder *Recorder) error
}

// A VirtualClock is an Objective that keeps its own time, such as a replay.
// Its probes and budgets are counted on that clock and set no real timer.
type VirtualClock interface {
	Now() time.Duration
}

// A Sleeper is a VirtualClock that can let time pass between probes.
type Sleeper interface {
	Sleep(time.Duration)
}

// A Preparer is an Objective with work to do before each probe, whose time is not the loader's.
type Preparer interface {
	Prepare(ctx context.Context) error
}

// A Restarter is an Objective whose job may end by itself, and is then started again.
type Restarter interface {
	// RestartTime returns what the next probe will spend on that, or 0.
	RestartTime() time.Duration
}

// Abilities say which of a Request's special kinds an Objective can serve.
type Abilities struct{ Profile, Cached, Compare, Supply, Cache bool }

// A Diagnosable is an Objective that can serve some.
type Diagnosable interface {
	Abilities() Abilities
}

// A Comparer is a Diagnosable that can show whether two configurations deliver the same samples.
type Comparer interface {
	// Compare settles what the probes have left open about the request's Config. It takes the plan's Limit
	// at most, and its StartPatience more if it has to start the loader first.
	Compare(ctx context.Context, request Request, plan Plan) (Comparison, error)
}

// Pause lets time pass as the objective lives it, or until ctx ends.
func Pause(ctx context.Context, objective Objective, d time.Duration) {
	if sleeper, ok := objective.(Sleeper); ok {
		sleeper.Sleep(d)
	} else if _, virtual := objective.(VirtualClock); !virtual {
		sleep(ctx, d)
	}
}

// ClockOf returns a function that reads the time as the objective lives it.
func ClockOf(objective Objective) func() time.Duration {
	if virtual, ok := objective.(VirtualClock); ok {
		return virtual.Now
	}
	start := time.Now()
	return func() time.Duration { return time.Since(start) }
}

// A Request says what an Objective should run.
type Request struct {
	Config Config
	// Step is how long to pause after each batch, in place of a training step.
	Step time.Duration
	// Seed differs between probes, so that they can read different data.
	Seed uint64
	// Audit asks for as many Fingerprints as there can be, whatever they cost the rate.
	Audit bool
	// Profile asks where the time goes, whatever that costs the rate. Cached asks
	// to feed the step one batch again and again. Both are only for a Diagnosable.
	Profile, Cached bool
	// Supply asks for the loader alone, without a step that the Objective has of its own.
	Supply bool
	// Against holds the user's own settings. With it, a Comparer gives each probe a Comparison too.
	Against Config
	// Epoch asks for the cache of repeated work. A probe of a LaterEpoch follows one of the FirstEpoch.
	Epoch Epoch
}

// A Batch is one delivery of a loader.
type Batch struct {
	// End is when the consumer was done with the batch, from the loader's start.
	End time.Duration
	// Wait is how long the consumer was blocked before the batch arrived.
	Wait    time.Duration
	Samples int
	// NewEpoch marks the first batch after the loader ran out and was restarted.
	NewEpoch bool
}

// A Loader is what an Objective knows about a loader before its first batch.
// Every field is optional.
type Loader struct {
	// Effective holds the values that the library really uses.
	Effective Config
	// FactoryTime is the time spent on building the loader.
	FactoryTime time.Duration
	// EpochSamples is the length of one pass over the data.
	EpochSamples int
	// RestartsWorkers says that every epoch pays the start-up again.
	RestartsWorkers bool
	// WorkerImports is how long the workers may take to import their libraries,
	// where they do not inherit them.
	WorkerImports time.Duration
	// Opaque says that the waits may contain a training step that we cannot see.
	Opaque bool
	// FillSamples is how many samples may pass until a shuffle buffer is full.
	FillSamples int
	// RoundBatches is how many batches one read by every worker yields, if that is more than one each.
	RoundBatches int
	// StepBatches is how many batches one optimizer step takes, where gradients are accumulated.
	StepBatches int
	// Shards is how many workers the data has work for.
	Shards int
	// Offers names the extra knobs that it takes.
	Offers []string
}

// Fingerprints say how many of the first samples of a probe differed from each other.
type Fingerprints struct {
	Samples  int `json:"samples"`
	Distinct int `json:"distinct"`
	// Unsharded says that the stream never asked which worker it is in.
	Unsharded bool `json:"unsharded,omitempty"`
}

// DistinctShare returns Distinct over Samples.
func (f Fingerprints) DistinctShare() float64 {
	return float64(f.Distinct) / float64(max(1, f.Samples))
}

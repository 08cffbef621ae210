package python

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// cancelGrace is how long a loader may take to shut down once the probe has been cancelled, or has failed.
const cancelGrace = time.Second

// Counting says how samples are counted. By default the batch is examined.
type Counting struct {
	// CountBy is the path of the part of a batch whose length is its number of samples.
	CountBy string
	// SamplesPerBatch is a fixed number.
	SamplesPerBatch int
}

// runCommand starts a trial with the given arguments.
func (c Counting) runCommand(request probe.Request, arguments probe.Config) map[string]any {
	return map[string]any{
		"op":                "run",
		"arguments":         arguments,
		"batch_size":        request.Config[probe.BatchSize],
		"workers":           request.Config[probe.Workers],
		"audit":             request.Audit,
		"cached":            request.Cached,
		"step_ns":           request.Step,
		"seed":              request.Seed >> 2, // PyTorch takes signed seeds, and each rank adds its number
		"count_by":          c.CountBy,
		"samples_per_batch": c.SamplesPerBatch,
	}
}

// relay passes a team's events on until the recorder has enough. importTime is
// what it took to start the team.
func relay(ctx context.Context, t *team, m merger, config probe.Config, importTime time.Duration, recorder *probe.Recorder) error {
	ranks := len(t.commands)
	for {
		e, err := t.next(ctx)
		if err != nil {
			return err
		}
		switch {
		case e.Event == "paused":
			recorder.Paused()
		case e.Event == "payload" && e.member == 0:
			recorder.Payload(probe.Payload{SharedBytes: e.SharedBytes * int64(ranks), PrivateBytes: e.PrivateBytes * int64(ranks), SharedParts: e.SharedParts})
		case e.Event == "loader" && e.member == 0:
			workers := config.Int(probe.Workers)
			loader := probe.Loader{
				Effective:       e.Effective,
				FactoryTime:     e.FactoryTime,
				EpochSamples:    e.EpochSamples * ranks,
				RestartsWorkers: e.RestartsWorkers,
				Shards:          e.Shards,
				Opaque:          e.Opaque,
				FillSamples:     config.Int(probe.BufferSize) * max(1, workers) * ranks,
			}
			if !e.ForksWorkers { // each worker may take as long as our own imports did
				loader.WorkerImports = 2 * importTime * time.Duration(1+workers*ranks/runtime.GOMAXPROCS(0))
			}
			recorder.Loader(loader)
		}
		for _, row := range e.Batches {
			m.add(e.member, probe.Batch{End: time.Duration(row[0]), Wait: time.Duration(row[1]), Samples: int(row[2]), NewEpoch: row[3] != 0})
		}
		for batch, ready := m.next(); ready; batch, ready = m.next() {
			if !recorder.Batch(batch) {
				return nil
			}
		}
	}
}

// hasFailed tells a trial that went wrong from one that has enough, or was called off.
func hasFailed(ctx context.Context, err error) bool {
	_, ended := errors.AsType[*probe.Failure](context.Cause(ctx))
	return ended || err != nil && ctx.Err() == nil
}

// unlessLate drops the error of a shutdown that only took too long.
func unlessLate(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// shortageOnly keeps what went wrong after the last batch only if the full queues
// caused it. A stream that aborts because it was left half read has not failed.
func shortageOnly(err error) error {
	if failure, ok := errors.AsType[*probe.Failure](probe.Redacted(err)); ok && failure.IsShortage() {
		return failure
	}
	return nil
}

// graceAfter returns a context for shutting down. It outlasts ctx, though not by long.
func graceAfter(ctx context.Context, grace time.Duration) (context.Context, func()) {
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, cancel) })
	return limited, func() {
		stop()
		cancel()
	}
}

func reportStop(stopped event, recorder *probe.Recorder) {
	recorder.Fingerprints(stopped.Fingerprints)
	if stopped.Doubt != "" {
		recorder.Warn(probe.Warning{Code: probe.AmbiguousBatch, Message: stopped.Doubt + "; settle it with --count-by PATH or --samples-per-batch N"})
	}
}

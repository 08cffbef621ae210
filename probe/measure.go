package probe

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
)

// Measure runs one probe. The error is a *Failure if the configuration did not
// run, ErrOutOfTime if the plan's limit came first, or the error of ctx. With an
// error, the measurement holds only its Traffic and Shards.
func Measure(ctx context.Context, objective Objective, request Request, plan Plan) (Measurement, error) {
	if preparer, ok := objective.(Preparer); ok {
		if err := preparer.Prepare(ctx); ctx.Err() != nil {
			return Measurement{}, ctx.Err()
		} else if err != nil {
			return Measurement{}, asFailure(err)
		}
	}
	runCtx, cancel := context.WithCancelCause(ctx)
	recorder := newRecorder(runCtx, request.Config, plan, ClockOf(objective))
	var watching sync.WaitGroup
	if _, virtual := objective.(VirtualClock); !virtual {
		watching.Go(func() { watch(runCtx, recorder, cancel) })
	}
	err := objective.Run(runCtx, request, recorder)
	cause := context.Cause(runCtx)
	cancel(nil)
	watching.Wait()

	if err := recorder.outcome(ctx, err, cause); err != nil {
		return Measurement{
			Traffic: recorder.traffic.sum(), OutOfRequests: recorder.isOutOfRequests(), Shards: recorder.loader.Shards,
		}, err
	}
	if len(recorder.batches) > manyBatches {
		defer debug.FreeOSMemory()
	}
	return recorder.measurement(), nil
}

// outcome returns why a probe has no measurement. err is the Objective's, and cause the watchdog's.
func (r *Recorder) outcome(ctx context.Context, err, cause error) error {
	decided := r.verdict != goOn
	outOfTime := errors.Is(cause, ErrOutOfTime) || err == nil && r.TimeLeft() == 0 || r.isOutOfRequests()
	ended, _ := errors.AsType[*Failure](cause)
	if refusal, refused := errors.AsType[*Failure](r.traffic.verdict()); refused && ctx.Err() == nil {
		return asFailure(refusal)
	}
	switch {
	case ended != nil && ended.IsShortage():
		return asFailure(ended)
	case decided && (err == nil || cause != nil):
		// The measurement is whole, however slowly the loader shut down.
	case ctx.Err() != nil:
		return ctx.Err()
	case outOfTime && len(r.batches) < max(1, r.loader.StepBatches): // a part of an optimizer step has no true rate
		return ErrOutOfTime
	case outOfTime:
	case cause != nil:
		if explained, ok := errors.AsType[*Failure](err); ok { // the Objective may have added what the loader printed
			cause = explained
		}
		return asFailure(cause)
	case err != nil:
		return asFailure(err)
	}
	if r.samples == 0 && r.result == 0 {
		return &Failure{
			Code:    Crashed,
			Message: "the loader delivered no samples",
			Remedy:  "Check the path of its data, and that one batch is not larger than the whole dataset.",
		}
	}
	return nil
}

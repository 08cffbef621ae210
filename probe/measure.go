package probe

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Measure runs one probe. The error is a *Failure if the configuration did not
// run, ErrOutOfTime if the plan's limit came first, or the error of ctx.
func Measure(ctx context.Context, objective Objective, request Request, plan Plan) (Measurement, error) {
	recorder := newRecorder(request.Config, plan, ClockOf(objective))
	runCtx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	if _, virtual := objective.(VirtualClock); virtual {
		close(watched)
	} else {
		go func() {
			defer close(watched)
			watch(runCtx, recorder, cancel)
		}()
	}
	err := objective.Run(runCtx, request, recorder)
	cause := context.Cause(runCtx)
	cancel(nil)
	<-watched

	decided := recorder.verdict != goOn
	outOfTime := errors.Is(cause, ErrOutOfTime) || err == nil && recorder.TimeLeft() == 0
	switch {
	case decided && (err == nil || cause != nil):
		// The measurement is whole, however slowly the loader shut down.
	case ctx.Err() != nil:
		return Measurement{}, ctx.Err()
	case outOfTime && len(recorder.batches) == 0:
		return Measurement{}, ErrOutOfTime
	case outOfTime:
	case cause != nil:
		return Measurement{}, asFailure(cause)
	case err != nil:
		return Measurement{}, asFailure(err)
	}
	if recorder.result > 0 {
		took := time.Duration(recorder.firstHeard.Load())
		return Measurement{Rate: recorder.result, FirstBatchSeconds: took.Seconds(), StartUp: took, WaitShare: 1, Warnings: recorder.warnings}, nil
	}
	if recorder.samples == 0 {
		return Measurement{}, &Failure{
			Code:    Crashed,
			Message: "the loader delivered no samples",
			Remedy:  "Check the path of its data, and that one batch is not larger than the whole dataset.",
		}
	}
	return recorder.measurement(), nil
}

// watch ends a live probe that has run out of time or has fallen silent.
func watch(ctx context.Context, r *Recorder, cancel context.CancelCauseFunc) {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		heard, patience := time.Duration(r.lastHeard.Load()), r.plan.Patience
		if heard < 0 {
			heard, patience = 0, r.plan.StartPatience
		}
		if r.TimeLeft() == 0 {
			cancel(ErrOutOfTime)
		} else if patience > 0 && r.now()-r.start-heard > patience {
			cancel(&Failure{
				Code:    Timeout,
				Message: fmt.Sprintf("no batch arrived for %s", patience.Round(100*time.Millisecond)),
				Remedy:  "Look for a deadlock in the loader. If it is only slow to start, raise --start-timeout.",
			})
		}
	}
}

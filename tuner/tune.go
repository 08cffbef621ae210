// Package tuner finds the best settings of a loader.
//
// Tune runs a whole study on an Objective. A caller that takes the measurements
// itself opens a Tuner and calls Ask and Tell in turn.
package tuner

import (
	"context"
	"errors"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/probe"
)

// ErrNoAnswer means that no configuration inside the space could be measured.
var ErrNoAnswer = advice.ErrNoAnswer

// Versioned is an Objective that knows the versions of its libraries. They are
// stored with the study.
type Versioned interface {
	Versions() map[string]string
}

// Tune measures the baseline, searches the space, and confirms the winner with
// fresh probes. If ctx ends first, it returns the study so far, which can be
// resumed. The study is also returned with an error, if it had begun.
func Tune(ctx context.Context, objective probe.Objective, options Options) (*Study, error) {
	tuner, err := Open(ctx, subjectOf(objective), options)
	if err != nil {
		return nil, err
	}
	defer tuner.Release() // even if the objective panics
	for ctx.Err() == nil {
		proposal, more := tuner.Ask()
		if !more {
			break
		}
		if proposal.Pause > 0 {
			probe.Pause(ctx, objective, proposal.Pause)
			continue
		}
		measure := probe.Measure
		if proposal.Phase == PhaseCheck {
			measure = probe.Compare
		}
		measurement, err := measure(ctx, objective, proposal.Request, proposal.Plan)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			break
		}
		_ = tuner.Tell(measurement, err) // an error ends the asking, and Close returns it
	}
	return tuner.Close()
}

func subjectOf(objective probe.Objective) Subject {
	subject := Subject{Now: probe.ClockOf(objective)}
	if able, ok := objective.(probe.Diagnosable); ok {
		subject.Abilities = able.Abilities()
	}
	if restarter, ok := objective.(probe.Restarter); ok {
		subject.Restart = restarter.RestartTime
	}
	if versioned, ok := objective.(Versioned); ok {
		subject.Versions = versioned.Versions
	}
	return subject
}

package target

import (
	"context"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

var otherStudy = probe.Warning{Code: probe.OtherStudy,
	Message: "another feedtune was measuring on this machine, and each spoils the other's figures; run one at a time"}

// A hostObjective runs on this machine, and may have its files evicted before each probe.
// It must forward each optional interface of the Objective.
type hostObjective struct {
	probe.Objective
	versions func() map[string]string
	cold     eviction
	presence host.Presence
}

func (l hostObjective) Versions() map[string]string { return l.versions() }

func (l hostObjective) Abilities() probe.Abilities {
	if able, ok := l.Objective.(probe.Diagnosable); ok {
		return able.Abilities()
	}
	return probe.Abilities{}
}

func (l hostObjective) Compare(ctx context.Context, request probe.Request, plan probe.Plan) (probe.Comparison, error) {
	m, err := probe.Compare(ctx, l.Objective, request, plan)
	return *m.Comparison, err
}

func (l hostObjective) RestartTime() time.Duration {
	if restarter, ok := l.Objective.(probe.Restarter); ok {
		return restarter.RestartTime()
	}
	return 0
}

func (l hostObjective) Prepare(ctx context.Context) error { return l.cold.run(ctx) }

func (l hostObjective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	othersRan := l.presence.OthersRunning()
	err := l.Objective.Run(ctx, request, recorder)
	if othersRan || l.presence.OthersRunning() {
		recorder.Warn(otherStudy)
	}
	return err
}

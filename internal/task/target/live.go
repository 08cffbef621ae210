package target

import (
	"context"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

var otherStudy = probe.Warning{Code: probe.OtherStudy,
	Message: "another feedtune was measuring on this machine, and each spoils the other's figures; run one at a time"}

// live is an objective on the real clock, which may have its files evicted before each probe.
type live struct {
	probe.Objective
	versions func() map[string]string
	cold     []string
	presence host.Presence
}

func (l live) Versions() map[string]string { return l.versions() }

func (l live) Abilities() probe.Abilities {
	if able, ok := l.Objective.(probe.Diagnosable); ok {
		return able.Abilities()
	}
	return probe.Abilities{}
}

func (l live) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	if err := host.Evict(l.cold...); err != nil {
		return err
	}
	hadCompany := l.presence.HasCompany()
	err := l.Objective.Run(ctx, request, recorder)
	if hadCompany || l.presence.HasCompany() {
		recorder.Warn(otherStudy)
	}
	return err
}

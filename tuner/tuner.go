package tuner

import (
	"context"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/decide/offline"
	"github.com/feedtune/feedtune/internal/studies"
)

type (
	// Options are the arguments of Tune and Open.
	Options = offline.Options
	// A Definition is what a study is about. Only its Space is required.
	Definition = studies.Definition
	// A Space is every combination of its knobs' values.
	Space = studies.Space
	// A Knob is one setting, with the values that it may take.
	Knob = studies.Knob
	// Limits tighten those of the machine.
	Limits = studies.Limits
	// Progress describes a running study.
	Progress = offline.Progress
	// A Study is a definition, its trials, and the figures that follow from them, such as Best and Baseline.
	Study = studies.Study
	// A Trial is one finished probe.
	Trial = studies.Trial

	// A Tuner is an open study, with the methods Ask, Tell and Close.
	Tuner = offline.Tuner
	// A Subject is what a Tuner needs to know of the loader that its caller measures. Every field is optional.
	Subject = offline.Subject
	// A Proposal is what a Tuner wants next.
	Proposal = offline.Proposal
)

// The values that a zero in Options stands for.
const (
	DefaultBudget       = offline.DefaultBudget
	DefaultStartTimeout = offline.DefaultStartTimeout
)

// PhaseCheck is the Phase of a Proposal that goes to probe.Compare, and not to probe.Measure.
const PhaseCheck = studies.PhaseCheck

// Open creates the study that options describe, or resumes it.
func Open(ctx context.Context, subject Subject, options Options) (*Tuner, error) {
	return offline.Open(ctx, subject, options)
}

// Load reads a study, whether it is finished, running or was killed.
func Load(storage goptuna.Storage, name string) (*Study, error) {
	study, err := studies.Read(storage, name)
	if err == nil {
		advice.Conclude(study)
	}
	return study, err
}

// LoadOverview reads what a list shows. Of a finished study it reads no trial.
func LoadOverview(storage goptuna.Storage, name string) (studies.Overview, error) {
	if overview, err := studies.StoredOverview(storage, name); err == nil && overview != nil {
		return *overview, nil
	}
	study, err := Load(storage, name)
	if err != nil {
		return studies.Overview{}, err
	}
	return study.Overview(), nil
}

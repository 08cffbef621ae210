package probe

import (
	"context"
	"errors"
	"maps"

	"github.com/feedtune/feedtune/internal/base/redact"
)

// A Comparison is what is known of whether a configuration delivers the samples that the user's own settings do.
type Comparison struct {
	// IsShown says that its workers have been compared, whatever the Faults. With AnyWorkers, that holds for every
	// count.
	IsShown    bool `json:"is_shown"`
	AnyWorkers bool `json:"any_workers"`
	// Knobs names the added knobs that have been compared.
	Knobs []string `json:"knobs"`
	// Samples is how many have been compared or validated since the last Comparison.
	Samples int `json:"samples"`
	// Faults names the ways in which the samples depend on the settings. Package equivalence explains each.
	Faults []string `json:"faults"`
	// Subjects names, for some faults, the state that is to blame.
	Subjects map[string]string `json:"subjects"`
	// Stream says that the order of the samples follows the worker count.
	Stream bool `json:"stream"`
	// Persistent says that the workers last from one epoch to the next.
	Persistent bool `json:"persistent"`
	// EpochsUnseen says that the job's loop has yet to be watched from one epoch into the next.
	EpochsUnseen bool `json:"epochs_unseen"`
	// Caches says that the dataset keeps what it has read, in the memory of the process that read it.
	Caches bool `json:"caches"`
	// Unchecked says why something could not be shown, or is "".
	Unchecked string `json:"unchecked"`
}

// Comparison reports what the probe's batches, and those before them, have shown.
func (r *Recorder) Comparison(found Comparison) { r.comparison = found.redacted() }

func (c Comparison) redacted() *Comparison {
	c.Unchecked, c.Subjects = redact.Text(c.Unchecked), maps.Clone(c.Subjects)
	for fault, subject := range c.Subjects {
		c.Subjects[fault] = redact.Text(subject)
	}
	return &c
}

// Compare is Measure for a Comparer. The measurement holds only its Comparison, in
// which an objective's failure is the reason for Unchecked. The error is that of ctx.
func Compare(ctx context.Context, objective Objective, request Request, plan Plan) (Measurement, error) {
	found, err := Comparison{}, errors.New("this kind of target shows no samples")
	if comparer, ok := objective.(Comparer); ok {
		found, err = comparer.Compare(ctx, request, plan)
	}
	if err != nil {
		found.Unchecked = asFailure(err).Message
	}
	return Measurement{Comparison: found.redacted()}, ctx.Err()
}

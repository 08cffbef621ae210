package probe

import (
	"context"
	"errors"
)

// A Comparison is what fetching the same samples under two configurations showed.
type Comparison struct {
	// Samples is how many different ones were fetched.
	Samples int `json:"samples"`
	// Faults names the ways in which the samples depend on the workers. Package tuner explains each.
	Faults []string `json:"faults"`
	// Stream says that there were no indices, so that whole epochs were compared as sets.
	Stream bool `json:"stream"`
	// Persistent says that the workers of the candidate last from one epoch to the next.
	Persistent bool `json:"persistent"`
	// Caches says that the dataset keeps what it has read, in the memory of the process that read it.
	Caches bool `json:"caches"`
	// Unchecked says why nothing could be shown, or is "".
	Unchecked string `json:"unchecked"`
}

// Compare is Measure for a Comparer. The measurement holds only its Comparison, in
// which an objective's failure is the reason for Unchecked. The error is that of ctx.
func Compare(ctx context.Context, objective Objective, request Request, plan Plan) (Measurement, error) {
	found, err := Comparison{}, errors.New("this kind of target shows no samples")
	if comparer, ok := objective.(Comparer); ok {
		found, err = comparer.Compare(ctx, request, plan)
	}
	if err == nil && found.Unchecked != "" {
		err = errors.New(found.Unchecked)
	}
	if err != nil {
		found.Unchecked = asFailure(err).Message // without secrets
	}
	return Measurement{Comparison: &found}, ctx.Err()
}

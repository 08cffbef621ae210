package probe

import (
	"errors"
	"strings"

	"github.com/feedtune/feedtune/internal/redact"
)

// The codes of a Failure.
const (
	Crashed     = "crashed"
	Timeout     = "timeout"
	OutOfMemory = "out_of_memory"
)

// ErrOutOfTime means that a probe's time limit came before its first batch.
var ErrOutOfTime = errors.New("the time limit came before the first batch")

// A Failure is a configuration that did not run.
type Failure struct {
	Code string `json:"code"`
	// Message gives the cause.
	Message string `json:"message"`
	// Detail is the user's own traceback or last output.
	Detail string `json:"detail,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

func (f *Failure) Error() string {
	parts := []string{f.Message}
	if f.Detail != "" {
		parts = append(parts, strings.TrimRight(f.Detail, "\n"))
	}
	if f.Remedy != "" {
		parts = append(parts, f.Remedy)
	}
	return strings.Join(parts, "\n\n")
}

// Redacted removes secrets from an error that is a *Failure, and returns any other as it is.
func Redacted(err error) error {
	if _, ok := errors.AsType[*Failure](err); ok {
		return asFailure(err)
	}
	return err
}

// asFailure gives any error a code, and removes secrets before it is stored or shown.
func asFailure(err error) *Failure {
	failure := Failure{Code: Crashed, Message: err.Error()}
	if known, ok := errors.AsType[*Failure](err); ok {
		failure = *known
	}
	failure.Message = redact.Text(failure.Message)
	failure.Detail = redact.Text(failure.Detail)
	return &failure
}

package probe

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
)

// The codes of a Failure.
const (
	Crashed      = "crashed"
	Timeout      = "timeout"
	OutOfMemory  = "out_of_memory"
	SharedMemory = "shared_memory"
	OpenFiles    = "open_files"
	WorkerStart  = "worker_start"
	RateLimited  = "rate_limited"
)

// ErrOutOfTime means that a probe's time limit came before its first batch.
var ErrOutOfTime = errors.New("the limit on time or on requests came before the first batch")

// A Failure is a configuration that did not run.
type Failure struct {
	Code string `json:"code"`
	// Message gives the cause.
	Message string `json:"message"`
	// Detail is the user's own traceback or last output.
	Detail string `json:"detail,omitempty"`
	Remedy string `json:"remedy,omitempty"`
	// RetryAfter is the pause that a server asked for.
	RetryAfter time.Duration `json:"retry_after_ns,omitempty"`
}

// IsShortage reports whether something ran out, as it would with any larger configuration.
func (f *Failure) IsShortage() bool {
	return f.Code == OutOfMemory || f.Code == SharedMemory || f.Code == OpenFiles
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

const longestMessage = 1000

// asFailure gives any error a code, and removes secrets before it is stored or shown.
func asFailure(err error) *Failure {
	failure := Failure{Code: Crashed, Message: err.Error()}
	if known, ok := errors.AsType[*Failure](err); ok {
		failure = *known
	}
	failure.classify()
	// The cut comes last, since half a secret would not be recognised.
	failure.Message = fmt.Sprintf("%.*s", longestMessage, redact.Text(failure.Message))
	failure.Detail, failure.Remedy = redact.Text(failure.Detail), redact.Text(failure.Remedy)
	return &failure
}

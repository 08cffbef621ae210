package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/session"
)

func TestAPanicEndsInThePlainJob(t *testing.T) {
	arguments := []string{"python", "train.py"}
	job, err := jobOrPlain(arguments, func() (session.Job, error) { panic("first\nsecond") })
	notes := strings.Join(job.Notes, "\n")
	if err != nil || !slices.Equal(job.Arguments, arguments) || job.Environment != nil ||
		notes != "running the job as it is: feedtune failed: first; second" {
		t.Errorf("%+v, %v", job, err)
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/process/become"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/objectives/command"
	"github.com/feedtune/feedtune/probe"
)

// stderrPatience is the longest that a job waits for a pipe that no one reads.
const stderrPatience = time.Second

var endingSignals = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}

func isDisabled() bool {
	value := os.Getenv("FEEDTUNE_DISABLE")
	return value != "" && value != "0" && !strings.EqualFold(value, "false")
}

// start replaces this process by the job that prepare returns or, if feedtune itself fails, by the command as it is.
func start(ctx context.Context, arguments []string, prepare func() (session.Job, error)) error {
	surviveHarmlessSignals()
	job, err := jobOrPlain(arguments, prepare)
	for _, number := range endingSignals {
		if !become.WasIgnored(number) {
			signal.Reset(number) // from here on, one that was only caught would be lost with the exec
		}
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	err = becomeJob(keepingHook(job))
	if errors.Is(err, syscall.E2BIG) && job.Environment != nil {
		tooLong := errors.New("the command leaves no room for feedtune's variables")
		return becomeJob(plainJob(job.Arguments, tooLong))
	}
	return err
}

// surviveHarmlessSignals keeps this process from ending where the plain job would not.
func surviveHarmlessSignals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a write to a broken stderr then only fails
	for _, number := range endingSignals {
		if become.WasIgnored(number) {
			signal.Ignore(number)
		}
	}
}

func jobOrPlain(arguments []string, prepare func() (session.Job, error)) (job session.Job, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = session.SetupError{Err: fmt.Errorf("feedtune failed: %v", cause)}
		}
		// A command with placeholders is incomplete without an answer.
		if errors.As(err, &session.SetupError{}) && len(command.Placeholders(arguments, probe.StandardKnobs())) == 0 {
			job, err = plainJob(arguments, err), nil
		}
	}()
	if job, err = prepare(); err != nil {
		return job, err
	}
	if path := pythonhook.Path(job.Arguments, job.Environment); path != os.Getenv("PATH") {
		job.Environment = append(job.Environment, "PATH="+path)
	}
	return job, nil
}

func keepingHook(job session.Job) session.Job {
	watching := pythonhook.Watch(job.Arguments, job.Environment, job.WithoutLoader)
	arguments, variables := pythonhook.Inline(job.Arguments, job.Environment)
	job.Arguments, job.Environment = arguments, slices.Concat(job.Environment, watching, variables)
	return job
}

func plainJob(arguments []string, reason error) session.Job {
	return session.Job{Arguments: arguments, Notes: []string{"running the job as it is: " + oneLine(reason)}}
}

func oneLine(err error) string { return strings.ReplaceAll(redact.Text(err.Error()), "\n", "; ") }

func becomeJob(job session.Job) error {
	written := make(chan struct{})
	go func() {
		defer close(written)
		for _, note := range job.Notes {
			fmt.Fprintln(os.Stderr, "feedtune:", note)
		}
	}()
	select {
	case <-written:
	case <-time.After(stderrPatience):
	}
	err := become.Program(job.Arguments, job.Environment)
	return fmt.Errorf("cannot run %s: %w; check the command, and that its environment is active", job.Arguments[0], err)
}

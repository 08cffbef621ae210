// Command feedtune finds the fastest settings of a machine-learning data loader.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/storage"
)

const exitInterrupted = 130

func main() { os.Exit(execute()) }

func execute() int {
	if !storage.Available && !isDisabled() {
		fmt.Fprintln(os.Stderr, "feedtune: warning:", storage.ErrNoCgo)
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	exitAtSecondSignal()

	err := newRoot().ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, target.ErrFollows):
		fmt.Fprintln(os.Stderr, "feedtune:", err)
		return 0
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintln(os.Stderr, "feedtune: interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "feedtune:", redact.Text(err.Error()))
	return 1
}

// exitAtSecondSignal leaves the clearing up to the janitor. The first signal ends the work cleanly.
func exitAtSecondSignal() {
	received := make(chan os.Signal, 2)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	go func() { // only the wait, since a handler that is installed later could undo what a job is to inherit
		<-received
		<-received
		os.Exit(exitInterrupted)
	}()
}

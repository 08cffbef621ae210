// Command feedtune finds the fastest settings of a machine-learning data loader.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/feedtune/feedtune/internal/redact"
	"github.com/feedtune/feedtune/storage"
)

const exitInterrupted = 130

func main() { os.Exit(execute()) }

func execute() int {
	if !storage.Available {
		fmt.Fprintln(os.Stderr, "feedtune: warning:", storage.ErrNoCgo)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal ends the work cleanly. With the handler gone, the second exits at once.
	context.AfterFunc(ctx, stop)

	err := newRoot().ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintln(os.Stderr, "feedtune: interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "feedtune:", redact.Text(err.Error()))
	return 1
}

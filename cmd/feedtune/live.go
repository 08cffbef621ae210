package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
)

// probingFlags would change what a study does, and mean nothing to a job that is only watched.
var probingFlags = []string{
	"tune", "step", "soak", "goal", "sampler", "max-requests", "max-first-batch", "cold", "protection", "allow-write",
	"thorough",
}

func (r *runFlags) liveJob(cmd *cobra.Command, arguments []string) (session.Job, error) {
	// A config file serves `tune` too, so only the command line is held to this.
	if i := slices.IndexFunc(probingFlags, func(flag string) bool { return slices.Contains(r.typed, flag) }); i >= 0 {
		return session.Job{}, fmt.Errorf(
			"--live makes no probes, so --%s has nothing to act on; leave out one of the two", probingFlags[i])
	}
	progress := view.NewProgress(os.Stderr)
	options, err := r.target.parse(cmd, arguments, progress)
	progress.Close()
	if err != nil {
		return session.Job{}, err
	}
	database, _ := r.databasePath() // without one the job is tuned all the same, and its last line says so
	return session.LiveJob(database, options, host.Detect(cmd.Context()), r.options)
}

func newLiveTuner() *cobra.Command {
	return &cobra.Command{
		Use: session.LiveTunerCommand, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return session.ServeLive(cmd.Context(), arguments[0])
		},
	}
}

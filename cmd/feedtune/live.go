package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/probe/host"
)

// probingFlags would change what a study does, and mean nothing to a job that is only watched.
var probingFlags = []string{"tune", "step", "soak", "goal", "sampler", "max-requests", "max-first-batch", "cold", "protection", "allow-write", "thorough"}

func runLive(cmd *cobra.Command, g *globals, flags *targetFlags, arguments []string, exact bool) error {
	// A config file serves `tune` too, so only the command line is held to this.
	if i := slices.IndexFunc(probingFlags, cmd.Flags().Changed); i >= 0 && g.config == "" {
		return fmt.Errorf("--live makes no probes, so --%s has nothing to act on; leave out one of the two", probingFlags[i])
	}
	progress := view.NewProgress(os.Stderr)
	options, err := flags.parse(cmd, arguments, progress)
	progress.Close()
	if err != nil {
		return err
	}
	database, err := g.databasePath()
	if err != nil {
		return err
	}
	job, err := session.LiveJob(database, options, host.Detect(cmd.Context()), exact)
	if err != nil {
		return err
	}
	if isAttached(cmd) {
		return g.print(cmd, job, "")
	}
	return become(cmd, job)
}

func newLiveTuner() *cobra.Command {
	return &cobra.Command{
		Use: session.LiveTunerCommand, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return session.ServeLive(cmd.Context(), arguments[0])
		},
	}
}

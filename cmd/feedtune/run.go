package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

type runFlags struct {
	*globals
	target            *targetFlags
	tuneFirst, isLive bool
	options           python.RunOptions
}

// ownRunFlags are those that its help shows. The others are for --tune.
var ownRunFlags = []string{
	"live", "tune", "exact", "log", "study", "loader", "workers", "prefetch", "param", "max-memory", "max-cpus",
	"cache-size", "cache-dir", "no-history",
}

func newRun(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run -- COMMAND",
		Short: "Run a job faster: tune it while it trains (--live), or apply a study",
		Long: `Run a job with faster data loading. With --live, feedtune tunes the job while it trains. Without it,
feedtune applies the latest study of that script from this folder, on this hardware.

The job keeps its input, output, signals and exit status. With FEEDTUNE_DISABLE=1 it runs untouched.`,
		Example: `  feedtune run --live -- python train.py --lr 0.1              # tune while it trains
  feedtune run -- python train.py --lr 0.1                     # apply the study of feedtune tune
  feedtune run --tune -- python train.py --lr 0.1              # tune first, unless that was done
  feedtune run --study resnet -- python evaluate.py            # another script, the same loader`,
	}
	r := &runFlags{globals: g, target: addTuneFlags(cmd, g)}
	flags := cmd.Flags()
	flags.BoolVar(&r.tuneFirst, "tune", false,
		"run feedtune tune first if there is no study yet, with any of its flags")
	flags.BoolVar(&r.isLive, "live", false, "tune the job while it trains")
	flags.BoolVar(&r.options.Exact, "exact", false,
		"keep every random draw as in the plain job, at the cost of some speed")
	flags.BoolVar(&r.options.Logs, "log", false, "with --live, "+logUsage)
	describeFlags(cmd, map[string]string{
		"workers":    "with --live or --tune, the worker `COUNTS` to choose from, such as 2,4,8 or 1..32",
		"prefetch":   "with --live or --tune, the `COUNTS` of batches that each worker may load ahead",
		paramFlag:    "with --live or --tune, another setting as `NAME=VALUES`, such as fetch_threads=1..32",
		"max-memory": "with --live or --tune, keep the job's memory on a node 20% below this `SIZE`",
		"max-cpus":   "with --live or --tune, keep at most `N` cores busy on a node",
		"loader":     "with --live or --tune, tune only this loader, by its `NUMBER` or FILE:LINE",
		"study":      "apply the study of this `NAME`; with --live, store the run under it",
		"no-history": "with --live or --tune, start from the job's own settings, and not from an earlier study",
	})
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(ownRunFlags, flag.Name) })
	// This takes the place of the root's, since a disabled feedtune must not depend on its config file.
	cmd.PersistentPreRunE = func(cmd *cobra.Command, arguments []string) error {
		if cmd.ArgsLenAtDash() != 0 || len(arguments) == 0 {
			return errors.New("give the job's command after --, as in: feedtune run -- python train.py")
		}
		if r.options.Logs && !r.isLive {
			return errors.New("--log takes its figures from a live run; add --live, or use `feedtune watch --log`")
		}
		if isDisabled() && !isAttached(cmd) {
			return becomeJob(session.Job{Arguments: arguments})
		}
		return g.configure(cmd)
	}
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		r.options.CacheBytes, r.options.CacheFolder = r.target.cacheSize, r.target.options.Request.Cache.CacheFolder
		r.options.Fetcher, r.options.ReadAheadFiles = fetcherCommand(), probe.UsualReadAheadFiles
		prepare := r.tunedJob
		if r.isLive {
			prepare = r.liveJob
		}
		if !r.isLive || !isAttached(cmd) {
			return start(cmd.Context(), arguments, func() (session.Job, error) { return prepare(cmd, arguments) })
		}
		job, err := jobOrPlain(arguments, func() (session.Job, error) { return prepare(cmd, arguments) })
		if err != nil {
			return err
		}
		return g.print(cmd, job, "")
	}
	return cmd
}

// tunedJob returns the command with its study's answer applied.
func (r *runFlags) tunedJob(cmd *cobra.Command, arguments []string) (session.Job, error) {
	hasPeers := python.HasPeers(arguments)
	if r.tuneFirst && hasPeers {
		return session.Job{}, errors.New("the nodes of a job cannot agree on --tune; run `feedtune tune` on them first")
	}
	machine := host.Detect(cmd.Context())
	study, err := r.storedStudy(arguments, machine)
	switch {
	case err != nil && hasPeers: // the other nodes expect this one to take part
		job, hookErr := session.PeerJob(arguments, r.options)
		if !isMissing(err) {
			job.Notes = []string{"taking the settings of another node, if any has a study, since " + oneLine(err)}
		}
		return job, hookErr
	case r.tuneFirst && (isMissing(err) || err == nil && !study.Finished):
		if err := r.withDatabase(storage.Open, func(*storage.DB) error { return nil }); err != nil {
			return session.Job{}, session.SetupError{Err: err}
		}
		if study, err = tune(cmd, r.globals, r.target, arguments); err != nil {
			return session.Job{}, err
		}
		cmd.PrintErr(view.Study(study))
	case errors.Is(err, session.ErrNotTuned):
		return r.borrowedJob(arguments, machine)
	case isMissing(err):
		return session.Job{}, err
	case err != nil:
		return session.Job{}, session.SetupError{Err: err}
	}
	return session.JobOf(study, arguments, machine, r.options)
}

func (r *runFlags) borrowedJob(arguments []string, machine host.Info) (job session.Job, err error) {
	err = r.withDatabase(session.OpenBeforeJob, func(db *storage.DB) (err error) {
		job, err = session.BorrowedJob(db, arguments, machine, r.options)
		return err
	})
	if errors.Is(err, storage.ErrNoDatabase) {
		err = session.ErrNotTuned
	}
	return job, err
}

func isMissing(err error) bool {
	return errors.Is(err, session.ErrNotTuned) || errors.Is(err, storage.ErrNoStudy)
}

func (r *runFlags) storedStudy(arguments []string, machine host.Info) (study *studies.Study, err error) {
	err = r.withDatabase(session.OpenBeforeJob, func(db *storage.DB) (err error) {
		if name := r.target.options.Study; name != "" {
			study, err = tuner.Load(db, name)
		} else {
			study, err = session.StudyOf(db, arguments, machine)
		}
		return err
	})
	if !errors.Is(err, storage.ErrNoDatabase) {
		return study, err
	}
	// A node that has not mounted the home folder cannot tell whether the command was tuned.
	path, _ := r.databasePath() // it was just opened
	if home := os.Getenv("HOME"); home != "" && strings.HasPrefix(path, home+"/") && !r.tuneFirst {
		if _, err := os.Stat(home); err != nil {
			return nil, fmt.Errorf("the database is in a home folder that is missing: %w", err)
		}
	}
	return nil, session.ErrNotTuned
}

package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/report"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/storage"
)

func newTune(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune [TARGET | -- COMMAND]",
		Short: "Find the best settings with short probes, before the job runs",
		Long: `Find the best settings with short probes, and store them as a study. What the probes write is discarded.

COMMAND starts an unedited training script, or any program with placeholders such as {workers}.
TARGET is a Python function that returns a loader, as file.py:name or package.module:name. It may also be
images or shards for the built-in loader: a folder, or an address at http(s)://, s3:// or hf://datasets/.
With neither, feedtune shows itself on generated images.`,
		Example: `  feedtune tune -- python train.py --lr 0.1
  feedtune tune loader.py:make_loader --batch-size 64 --step 30ms --param pin_memory=true,false
  feedtune tune --param fetch_threads=1..32 --env OMP_NUM_THREADS=1,2,4 -- python train.py
  feedtune tune --samples 10000 -- ./ingest --threads {workers}
  feedtune tune ./photos --workers 1..32 --budget 1m --study photos
  feedtune tune --study photos           # resume it`,
	}
	flags := addTuneFlags(cmd, g)
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		study, err := tune(cmd, g, flags, arguments)
		if study == nil || err != nil && study.Best == nil && !g.json {
			return err
		}
		if isAttached(cmd) {
			page, pageErr := report.Fragment(study)
			return errors.Join(err, pageErr,
				view.JSON(cmd.OutOrStdout(), forPython{study, view.Study(study), string(page)}))
		}
		return errors.Join(err, g.print(cmd, study, view.Study(study)+g.nextSteps(study)))
	}
	return cmd
}

func addTuneFlags(cmd *cobra.Command, g *globals) *targetFlags {
	flags := addTargetFlags(cmd)
	cmd.Flags().Var(budgetOf(&flags.options.Budget), "budget",
		"stop this `TIME` after the first batch at the latest (default 2m, and 30s without a target)")
	cmd.Flags().BoolVar(&flags.options.Thorough, "thorough", false, "spend most of the budget on narrow intervals")
	cmd.Flags().Var((*span)(&flags.options.Soak), "soak",
		"afterwards, run the best settings for this `TIME`, to see whether they slow down or leak memory")
	cmd.Flags().StringVar(&flags.options.Study, "study", "", "the study's `NAME`; the same name resumes it")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("study", g.completeStudies))
	addChoice(cmd, &flags.options.Goal, "goal",
		"search for the highest rate (default), or for the fewest workers that keep the step 90% busy",
		studies.GoalFastest, studies.GoalCheapest)
	addChoice(cmd, &flags.options.Sampler, "sampler", "how to search (default feedtune)", studies.Samplers()...)
	cmd.Flags().BoolVar(&flags.options.NoHistory, "no-history", false,
		"do not start from the answer of an earlier study")
	cmd.Flags().Var((*bound)(&flags.cacheSize), "cache-size",
		"cache at most this `SIZE` on a node; 0 turns the cache off (default: half of what is spare)")
	cmd.Flags().Var((*folder)(&flags.options.Request.Cache.CacheFolder), "cache-dir",
		"keep the cache in this `DIR` (default: the memory, and then a local disk)")
	return flags
}

func tune(cmd *cobra.Command, g *globals, flags *targetFlags, arguments []string) (study *studies.Study, err error) {
	progress := view.NewProgress(os.Stderr)
	defer progress.Close()
	options, err := flags.parse(cmd, arguments, progress)
	if err != nil {
		return nil, err
	}
	options.Progress, options.Began = progress.Update, progress.Began
	err = g.withDatabase(storage.Open, func(db *storage.DB) (err error) {
		study, err = session.Tune(cmd.Context(), db, options)
		return err
	})
	if study != nil && study.Best == nil && cmd.Context().Err() != nil {
		err = cmd.Context().Err()
	}
	return study, err
}

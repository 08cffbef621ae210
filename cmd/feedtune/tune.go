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
		Short: "Search for the best settings, and store every trial",
		Long: `Search for the best settings, and store every trial.

TARGET is a Python factory (file.py:name or package.module:name), or images and shards for the built-in
loader: local, or at http(s)://, s3:// or hf://datasets/. Without one, feedtune tunes that loader on generated images.
COMMAND starts an unedited PyTorch training script, or any program with placeholders such as {workers}.`,
		Example: `  feedtune tune loader.py:make_loader
  feedtune tune loader.py:make_loader --batch-size 64 --step 30ms --param pin_memory=true,false
  feedtune tune -- python train.py --lr 0.1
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
		"the most that the study may take from its first batch (default 2m, and 30s without a target)")
	cmd.Flags().BoolVar(&flags.options.Thorough, "thorough", false, "spend most of the budget on narrow intervals")
	cmd.Flags().Var((*span)(&flags.options.Soak), "soak",
		"then run the answer for this long, to see whether it slows down or grows")
	cmd.Flags().StringVar(&flags.options.Study, "study", "", "the study's `NAME`; the same name resumes it")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("study", g.completeStudies))
	addChoice(cmd, &flags.options.Goal, "goal",
		"the highest rate (default), or the least that keeps the step 90% busy", studies.GoalFastest,
		studies.GoalCheapest)
	addChoice(cmd, &flags.options.Sampler, "sampler", "how to search (default feedtune)", studies.Samplers()...)
	cmd.Flags().BoolVar(&flags.options.NoHistory, "no-history", false,
		"do not start from the answer of an earlier study")
	cmd.Flags().Var((*bound)(&flags.cacheSize), "cache-size",
		"the most that the cache of repeated work may hold on a node, or 0 for none (default half of what is spare)")
	cmd.Flags().Var((*folder)(&flags.options.Request.Cache.CacheFolder), "cache-dir",
		"keep that cache in this folder (default the memory, and then a local disk)")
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

package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
)

func newProbe(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probe [TARGET | -- COMMAND]",
		Short: "Measure the rate of one configuration",
		Long: "Measure one configuration three times, and store nothing. Knobs without a flag keep the target's " +
			"defaults.",
		Example: `  feedtune probe loader.py:make_loader --workers 8 --prefetch 4
  feedtune probe ./photos --cold --json
  feedtune probe s3://bucket/train/ --workers 16 --or-download=/scratch`,
	}
	flags := addTargetFlags(cmd)
	describeOneConfiguration(cmd, "measure")
	describeFlags(cmd, map[string]string{
		"max-memory":      "end the probe if its processes take more than this `SIZE`",
		"max-cpus":        "warn if the loader keeps more than `N` cores busy",
		"max-first-batch": "warn if the first batch takes longer than this `TIME`",
	})
	cmd.Flags().Var(budgetOf(&flags.options.Budget), "budget",
		"stop this `TIME` after the first batch (default 30s)")
	cmd.Flags().StringVar(&flags.options.DownloadTo, "or-download", "",
		"also copy a part of the remote data into `DIR`, and say after how many epochs a local copy wins")
	cmd.Flags().Lookup("or-download").NoOptDefVal = os.TempDir()
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		progress := view.NewProgress(os.Stderr)
		options, err := flags.parse(cmd, arguments, progress)
		var result session.ProbeResult
		if err == nil {
			result, err = session.Probe(cmd.Context(), options)
		}
		if progress.Close(); err != nil {
			return err
		}
		if result.Download != nil {
			return g.print(cmd, result, view.Download(result.Summary, *result.Download, result.Warnings))
		}
		return g.print(cmd, result, view.Probe(result.Summary, result.Warnings))
	}
	return cmd
}

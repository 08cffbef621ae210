package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/task/check"
)

func newCheck(g *globals) *cobra.Command {
	var saveTo string
	cmd := &cobra.Command{
		Use:   "check TARGET | -- COMMAND",
		Short: "Look for duplicates, omissions, a weak shuffle and a broken resume",
		Long: `Read a loader several times over, and report on its fields, duplicates, omissions, idle workers,
uneven ranks, shuffle, seed and resume. It exits with 1 on a fault.`,
		Example: `  feedtune check loader.py:make_loader --workers 8 --ranks 4
  feedtune check 's3://bucket/train/' --save-sample look
  feedtune check -- python train.py`,
	}
	flags := addTargetFlags(cmd)
	hideFlags(cmd, "step", "max-memory", "max-cpus", "max-first-batch", "max-requests", "cold", "replay", "rate-regex",
		"samples", "lines", "workload", "data-dir", "data-size")
	describeOneConfiguration(cmd, "check")
	cmd.Flags().Var(budgetOf(&flags.options.Budget), "budget",
		"read for about this `TIME` in all (default 2m)")
	cmd.Flags().StringVar(&saveTo, "save-sample", "", "write the first five samples into this new `DIR`")
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		progress := view.NewProgress(os.Stderr)
		options, err := flags.parse(cmd, arguments, progress)
		var report check.Report
		if err == nil {
			report, err = session.Check(cmd.Context(), options, saveTo)
		}
		if progress.Close(); err != nil {
			return err
		}
		if err := g.print(cmd, report, view.Check(report)); err != nil || report.Faults() == nil {
			return err
		}
		return fmt.Errorf("the check found faults: %s", strings.Join(report.Faults(), ", "))
	}
	return cmd
}

package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
)

func newRecord(g *globals) *cobra.Command {
	var out, about string
	window := 2 * time.Second
	cmd := &cobra.Command{
		Use:   "record [TARGET]",
		Short: "Run every configuration once, and write a landscape for --replay",
		Example: `  feedtune record loader.py:make_loader --workers 0,2,4,8 --batch-size 32,128 --out mine.json
  feedtune tune --replay mine.json`,
	}
	flags := addTargetFlags(cmd)
	hideFlags(cmd, "max-cpus", "max-first-batch")
	cmd.Flags().StringVar(&out, "out", "", "write to this `FILE` instead of stdout")
	cmd.Flags().Var(budgetOf(&window), "window", "how long to measure each configuration")
	cmd.Flags().StringVar(&about, "about", "", "a line of `TEXT` that describes the workload")
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		if out != "" { // before the work, which can take hours
			if err := errors.Join(g.checkNotDatabase(out), textfile.CheckWritable(out)); err != nil {
				return err
			}
		}
		progress := view.NewProgress(os.Stderr)
		options, err := flags.parse(cmd, arguments, progress)
		var data []byte
		if err == nil {
			data, err = session.Record(cmd.Context(), options, window, about, progress.Recorded)
		}
		if progress.Close(); err != nil {
			return err
		}
		if out == "" {
			_, err = cmd.OutOrStdout().Write(data)
			return err
		}
		if err := g.writeFile(out, data); err != nil {
			return err
		}
		return g.print(cmd, map[string]string{"out": out}, fmt.Sprintf("Wrote %s\n", out))
	}
	return cmd
}

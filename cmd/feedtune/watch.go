package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/objectives/python"
)

const logUsage = "add the wait, the rate and the settings to the job's own W&B, TensorBoard or MLflow run"

func newWatch(g *globals) *cobra.Command {
	var options session.Options
	run := python.RunOptions{Watches: true, Exact: true}
	cmd := &cobra.Command{
		Use:   "watch -- COMMAND",
		Short: "Run a job unchanged, and say why it waits for data",
		Long: `Run a job unchanged, and say at its end why it waits for data.
feedtune profiles a few of its batches, and names the lines that cost the most.`,
		Example: "  feedtune watch -- python train.py",
	}
	cmd.Flags().BoolVar(&run.Logs, "log", false, logUsage)
	cmd.Flags().StringVar(&options.Study, "study", "", "the `NAME` under which the run is stored")
	cmd.Flags().StringVar(&options.Request.Loader, "loader", "",
		"watch only this loader, by its `NUMBER` or FILE:LINE")
	cmd.PersistentPreRunE = func(cmd *cobra.Command, arguments []string) error {
		if cmd.ArgsLenAtDash() != 0 || len(arguments) == 0 {
			return errors.New("give the job's command after --, as in: feedtune watch -- python train.py")
		}
		if isDisabled() {
			return becomeJob(session.Job{Arguments: arguments})
		}
		return g.configure(cmd)
	}
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		progress := view.NewProgress(os.Stderr)
		progress.Close()
		options.Request.Command, options.NoHistory = arguments, true
		options.Request.Say = func(line string) { progress.Say("%s", line) }
		database, _ := g.databasePath() // without one, the last line says that nothing was stored
		return start(cmd.Context(), arguments, func() (session.Job, error) {
			return session.LiveJob(database, options, host.Detect(cmd.Context()), run)
		})
	}
	return cmd
}

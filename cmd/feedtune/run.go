package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe/host"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

func newRun(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run -- COMMAND",
		Short: "Run a job with the best settings found for it",
		Long: `Run a job with the best settings found for that command, from this folder, on this hardware.
feedtune becomes the command, so its input, output, signals and exit status are the job's own.`,
		Example: `  feedtune run -- python train.py --lr 0.1
  feedtune run --live -- python train.py --lr 0.1              # tune while it runs, with no study beforehand
  feedtune run --tune -- python train.py --lr 0.1              # tune first, unless that was done
  feedtune run --study resnet -- python train.py --lr 0.01     # another command, the same loader`,
	}
	flags := addTuneFlags(cmd, g)
	var tuneFirst bool
	cmd.Flags().BoolVar(&tuneFirst, "tune", false, "tune first if there is no study yet; the other flags are for that")
	var isLive bool
	cmd.Flags().BoolVar(&isLive, "live", false, "move workers, prefetch and the further knobs while the job runs, within --workers, --prefetch, --param and --max-memory")
	var exact bool
	cmd.Flags().BoolVar(&exact, "exact", false, "use only the means that keep every random draw as in the plain job")
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		if cmd.ArgsLenAtDash() != 0 || len(arguments) == 0 {
			return errors.New("give the job's command after --, as in: feedtune run -- python train.py")
		}
		if isLive {
			return runLive(cmd, g, flags, arguments, exact)
		}
		hasPeers := python.HasPeers(arguments)
		if tuneFirst && hasPeers {
			return errors.New("the nodes of a job cannot agree on --tune; run `feedtune tune` on them first")
		}
		machine := host.Detect(cmd.Context())
		var study *tuner.Study
		err := g.withDatabase(storage.OpenExisting, func(db *storage.DB) (err error) {
			if name := flags.options.Study; name != "" {
				study, err = tuner.Load(db, name)
			} else {
				study, err = session.StudyOf(db, arguments, machine)
			}
			return err
		})
		if errors.Is(err, storage.ErrNoDatabase) {
			err = session.ErrNotTuned
		}
		isMissing := errors.Is(err, session.ErrNotTuned) || errors.Is(err, storage.ErrNoStudy)
		if tuneFirst && (isMissing || err == nil && !study.Finished) {
			if study, err = tune(cmd, g, flags, arguments); err == nil {
				cmd.PrintErr(view.Study(study))
			}
		}
		var job session.Job
		if isMissing && hasPeers {
			job, err = session.PeerJob(arguments, exact)
		} else if err == nil {
			job, err = session.JobOf(study, arguments, machine, exact)
		}
		if err = errors.Join(err, cmd.Context().Err()); err != nil {
			return err
		}
		return become(cmd, job)
	}
	return cmd
}

// become replaces this process by the job.
func become(cmd *cobra.Command, job session.Job) error {
	for _, note := range job.Notes {
		cmd.PrintErrln("feedtune:", note)
	}
	program, err := exec.LookPath(job.Arguments[0])
	if err == nil {
		if path := pythonhook.Path(program, job.Environment); path != os.Getenv("PATH") {
			job.Environment = append(job.Environment, "PATH="+path)
		}
		replaced := func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return slices.ContainsFunc(job.Environment, func(ours string) bool { return strings.HasPrefix(ours, name+"=") })
		}
		err = syscall.Exec(program, job.Arguments, append(slices.DeleteFunc(os.Environ(), replaced), job.Environment...))
	}
	return fmt.Errorf("cannot run %s: %w; check the command, and that its environment is active", job.Arguments[0], err)
}

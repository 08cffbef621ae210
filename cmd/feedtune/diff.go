package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/task/diff"
)

func newDiff(g *globals) *cobra.Command {
	var options session.Options
	var seed uint64
	var verbose bool
	limits := diff.Limits{}
	cmd := &cobra.Command{
		Use:   "diff FACTORY FACTORY | -- COMMAND -- COMMAND",
		Short: "Say whether two versions of a job deliver the same batches, and how fast",
		Long: `Run two commands or factories with the same seeds, and compare their batches and their rates of loading.
Their writes are kept from your files. It exits with 1 if the batches differ, or the second is too slow.`,
		Example: `  feedtune diff -- python train.py -- python train_fixed.py
  feedtune diff --tolerance 1e-6 --max-slowdown 10% old.py:make_loader new.py:make_loader`,
	}
	flags, request := cmd.Flags(), &options.Request
	flags.SortFlags = false
	flags.IntVar(&limits.Batches, "batches", 200, "compare up to `N` batches of one epoch")
	flags.Float64Var(&limits.Tolerance, "tolerance", 0, "let each number differ by up to this `AMOUNT`")
	flags.Var((*share)(&limits.Slowdown), "max-slowdown", "fail if the second takes this much longer, such as 10%")
	flags.Var(budgetOf(&options.Budget), "budget", "about the most that reading each may take (default 1m)")
	flags.Uint64Var(&seed, "seed", 1, "seed `N` for both")
	flags.StringVar(&request.Loader, "loader", "", "compare this loader of the scripts, by its `NUMBER` or FILE:LINE")
	flags.StringVar(&request.Python, "python", "", "the `PATH` of the interpreter for factories")
	flags.StringArrayVar(&request.AllowWrite, "allow-write", nil, "let writes under `DIR` be real (may be repeated)")
	addChoice(cmd, &request.Protection, "protection", "what keeps your files from being changed", sandbox.Kinds()...)
	flags.Var((*span)(&options.StartTimeout), "start-timeout",
		"the most that imports and the first batch may take (default 10m)")
	flags.BoolVarP(&verbose, "verbose", "v", false, "show what the jobs print")
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		progress := view.NewProgress(os.Stderr)
		options.Seed, request.Say = &seed, func(line string) { progress.Say("%s", line) }
		if options.Starting = func(name string) { progress.Say("Starting %s", name) }; verbose {
			request.Output = progress
		}
		sides, err := sidesOf(options, arguments, cmd.ArgsLenAtDash())
		var report diff.Report
		if err == nil {
			report, err = session.Diff(cmd.Context(), sides, limits)
		}
		if progress.Close(); err != nil {
			return err
		}
		return errors.Join(g.print(cmd, report, view.Diff(report)), report.Failure())
	}
	return cmd
}

// sidesOf splits the commands at the -- before the word that begins the first, since a command may have its own.
func sidesOf(options session.Options, arguments []string, dash int) (sides [2]session.Options, err error) {
	sides = [2]session.Options{options, options}
	if dash < 0 && len(arguments) == 2 {
		return sides,
			errors.Join(sides[0].Request.SetArguments(arguments[:1]), sides[1].Request.SetArguments(arguments[1:]))
	}
	middle := slices.Index(arguments, "--")
	for i := len(arguments) - 2; i > 0; i-- {
		if arguments[i] == "--" && arguments[i+1] == arguments[0] {
			middle = i
		}
	}
	if dash != 0 || middle < 1 || middle == len(arguments)-1 {
		return sides, errors.New("give two factories, or two commands: feedtune diff -- python a.py -- python b.py")
	}
	sides[0].Request.Command, sides[1].Request.Command = arguments[:middle], arguments[middle+1:]
	return sides, nil
}

// A share is nil until it has been set.
type share struct{ Value *float64 }

func (s *share) Set(text string) error {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimRight(number, " x"), 64)
	switch {
	case err != nil || !(value >= 0 && value < 1e6):
		return errors.New("give a share such as 10%, or a ratio such as 1.1")
	case isPercent:
		value /= 100
	case value >= 1:
		value--
	}
	s.Value = &value
	return nil
}

func (s *share) String() string {
	if s.Value == nil {
		return ""
	}
	return fmt.Sprintf("%g%%", 100**s.Value)
}

func (*share) Type() string { return "SHARE" }

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/export"
	"github.com/feedtune/feedtune/internal/output/report"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/storage"
)

type sweepFlags struct {
	sweep                 session.Sweep
	defaults              sweep.Defaults
	cluster               session.Cluster
	table                 *tableFlags
	against, image, claim string

	dryRun, show, slurm, collect, kubernetes, verbose bool
}

func newSweep(g *globals) *cobra.Command {
	f := &sweepFlags{}
	cmd := &cobra.Command{
		Use:   "sweep [PLAN]",
		Short: "Tune standard workloads or a plan of your own, on one machine or a cluster",
		Example: `  feedtune sweep --data-dir /scratch            # how many accelerators can this machine feed?
  feedtune sweep plan.yaml --against old.db
  feedtune sweep --slurm --partition gpu --out sweep.html
  feedtune sweep --show --db all.db`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error { return f.run(cmd, g, strings.Join(arguments, "")) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.defaults.DataDir, "data-dir", "", "generate the workloads' data under `DIR` (default $TMPDIR)")
	flags.Var((*size)(&f.defaults.DataSize), "data-size", "generate this much for each workload (default 1GiB)")
	flags.Var(budgetOf(&f.defaults.Budget), "budget",
		"the most that each cell may take from its first batch (default 1m)")
	flags.Uint64("seed", 0, "seed `N` for every cell (default: a new one for each)")
	flags.String("python", "", "the `PATH` of the interpreter (default: the active environment's)")
	flags.StringVar(&f.sweep.Name, "name", "", "the sweep's `NAME`; the same name resumes it")
	flags.BoolVar(&f.dryRun, "dry-run", false, "list the cells and their cost, and run nothing")
	flags.BoolVar(&f.show, "show", false,
		"print the stored table of --name, or of all sweeps and merged studies, and run nothing")
	flags.StringVar(&f.against, "against", "", "exit with 1 on a confirmed regression from this database `FILE`")
	f.table = addTableFlags(cmd)
	flags.BoolVar(&f.slurm, "slurm", false, "submit one exclusive job for each node")
	flags.StringVar(&f.cluster.Partition, "partition", "", "the Slurm partition's `NAME` (default: the default one)")
	flags.StringVar(&f.cluster.NodeList, "nodelist", "", "the `NODES`, such as n[1-4],n7 (default: the partition's)")
	flags.StringVar(&f.cluster.Account, "account", "", "the Slurm account's `NAME`")
	flags.StringArrayVar(&f.cluster.Options, "sbatch", nil,
		"a further `OPTION` for sbatch, as in --sbatch=--qos=high (may be repeated)")
	flags.StringVar(&f.cluster.JobsDir, "jobs-dir", session.DefaultJobsDir,
		"the `DIR` of the jobs' logs and databases, which the nodes must share")
	flags.BoolVar(&f.cluster.Detach, "detach", false, "leave the jobs running")
	flags.BoolVar(&f.collect, "collect", false, "merge what the jobs of --name, or the latest, have finished")
	flags.BoolVar(&f.kubernetes, "kubernetes", false, "print a Job manifest for each node of --nodelist")
	flags.StringVar(&f.image, "image", "feedtune", "the Jobs' `IMAGE`")
	flags.StringVar(&f.claim, "claim", "feedtune-results",
		"the `NAME` of the volume claim that gets the Jobs' databases")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show every trial, and what the loader's code prints")
	return cmd
}

func (f *sweepFlags) parse(cmd *cobra.Command, g *globals, file string) (err error) {
	given := cmd.Flags().Changed
	switch {
	case len(slices.DeleteFunc([]bool{f.show, f.slurm && !f.collect, f.collect, f.kubernetes}, func(on bool) bool {
		return !on
	})) > 1:
		return errors.New("give only one of --show, --slurm, --collect and --kubernetes")
	case !f.slurm && !f.collect && (f.cluster.Detach || given("partition") || given("account") || given("sbatch") ||
		given("nodelist") && !f.kubernetes):
		return errors.New("--partition, --nodelist, --account, --sbatch and --detach are for a cluster; add --slurm")
	case f.against != "" && (f.cluster.Detach || f.kubernetes):
		return errors.New("--against needs the results; give it later, to --collect or --show")
	}
	for _, name := range []string{"seed", "python"} {
		if given(name) {
			f.defaults.Flags = append(f.defaults.Flags, "--"+name+"="+cmd.Flag(name).Value.String())
		}
	}
	if f.defaults.DataDir != "" {
		if f.defaults.DataDir, err = filepath.Abs(f.defaults.DataDir); err != nil {
			return err
		}
	}
	f.sweep.PlanFile, f.sweep.Flags, f.sweep.Plan = file, f.defaults.Words(), sweep.Standard(f.defaults)
	if file != "" {
		f.sweep.Plan, err = sweep.Read(file, tuneCommand{}, f.defaults)
	}
	return errors.Join(err, sweep.CheckName(f.sweep.Name), f.table.check(g))
}

func (f *sweepFlags) run(cmd *cobra.Command, g *globals, file string) error {
	if err := f.parse(cmd, g, file); err != nil {
		return err
	}
	if f.dryRun {
		return g.print(cmd, f.sweep.Plan, view.Plan(f.sweep.Plan))
	}
	if f.kubernetes {
		manifests, err := f.sweep.Manifests(f.image, f.claim, f.cluster.NodeList, f.defaults.DataDir)
		if err != nil {
			return err
		}
		return g.print(cmd, map[string]string{"manifests": string(manifests)}, string(manifests))
	}
	earlier, err := f.earlier()
	if err != nil {
		return err
	}
	result, err := f.measure(cmd, g)
	if result.Table != nil && earlier != nil {
		err = errors.Join(err, result.Against(earlier))
	}
	if result.Table != nil {
		err = errors.Join(err, f.table.write(cmd, g, table{result, view.Sweep(result.Table),
			func() ([]byte, error) { return export.SweepCSV(result.Table) }, func() ([]byte, error) {
				return report.Sweep(result.Table)
			}}))
		err = cmp.Or(err, result.Err())
	} else if result.Jobs != nil {
		err = errors.Join(err, g.print(cmd, result, ""))
	}
	for _, line := range result.Next {
		cmd.PrintErrln(line)
	}
	return err
}

// earlier returns the table of --against, or nil.
func (f *sweepFlags) earlier() (*sweep.Table, error) {
	if f.against == "" {
		return nil, nil
	}
	table, err := session.TableOf(f.against)
	if err != nil {
		return nil, fmt.Errorf("--against: %w", err)
	}
	if f.show || f.collect || f.slurm && f.sweep.Name != "" { // the plan may be a stored one
		return table, nil
	}
	return table, table.CheckComparable(f.sweep.Plan)
}

func (f *sweepFlags) measure(cmd *cobra.Command, g *globals) (result session.SweepResult, err error) {
	progress := view.NewProgress(os.Stderr)
	defer progress.Close()
	if f.sweep.Say = progress.Say; f.verbose {
		f.sweep.Output = progress
	}
	open := storage.Open
	if f.show {
		open = storage.OpenExisting
	}
	err = g.withDatabase(open, func(db *storage.DB) (err error) {
		switch {
		case f.show:
			result.Table, err = sweep.Load(db, f.sweep.Name)
		case f.collect:
			result, err = f.sweep.Collect(cmd.Context(), db, f.cluster)
		case f.slurm:
			result, err = f.sweep.Submit(cmd.Context(), db, f.cluster)
		default:
			result, err = f.sweep.Run(cmd.Context(), db)
		}
		return err
	})
	return result, err
}

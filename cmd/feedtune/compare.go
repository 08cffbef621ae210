package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/export"
	"github.com/feedtune/feedtune/internal/output/report"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/internal/task/compare/dataset"
	"github.com/feedtune/feedtune/storage"
)

type compareFlags struct {
	comparison    session.Comparison
	table         *tableFlags
	seed          uint64
	list, verbose bool
}

func newCompare(g *globals) *cobra.Command {
	f := &compareFlags{}
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Tune loader libraries on the same data, and rank them",
		Example: `  feedtune compare --list
  feedtune compare --libraries pytorch,webdataset,builtin --dataset random --samples 5000
  feedtune compare --install --dataset ./photos --mode remote,filter --latency 30ms --out libraries.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd, g) },
	}
	c, conditions, flags := &f.comparison, &f.comparison.Conditions, cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&c.Libraries, "libraries", nil,
		"`NAMES` from --list, or .py files of your own adapters (default: all that --list shows)")
	flags.BoolVar(&f.list, "list", false, "show each library, whether it is installed, and its modes")
	flags.BoolVar(&c.Install, "install", false,
		"first build an environment for each library, with uv and from pinned versions")
	flags.StringArrayVar(&c.Pythons, "python", nil,
		"the `PATH` of the interpreter, or LIBRARY=PATH for one library (may be repeated)")
	flags.StringVar(&c.Dataset, "dataset", dataset.Random,
		"`NAME`: random, cifar10 or coco, or a folder with a folder of images for each class")
	flags.StringVar(&c.From, "from", "", "the `DIR` in which cifar10 or coco is unpacked")
	flags.IntVar(&c.Samples, "samples", 0, "take `N` samples (default: all, which is 50000 of random)")
	flags.IntVar(&conditions.Side, "side", 0, "scale the images to `N` x N (default 224, and 32 for cifar10)")
	flags.StringVar(&c.DataDir, "data-dir", "",
		"keep the converted data under `DIR`, whose disk is then measured (default: the user's cache)")
	flags.StringSliceVar(&conditions.Modes, "mode", nil,
		"`MODES` that apply together: "+strings.Join(compare.ModeNames(), ", ")+" (default local)")
	flags.Var((*span)(&conditions.Link.Latency), "latency", "remote: the time before each reply")
	flags.Var((*size)(&conditions.Link.BytesPerSecond), "bandwidth",
		"remote: bytes a second for all connections together")
	flags.IntVar(&conditions.Link.Concurrency, "concurrency", 0, "remote: the server takes `N` requests at once")
	flags.StringVar(&conditions.Bucket, "s3", "", "s3: upload the data under this `ADDRESS`, as s3://bucket/prefix")
	flags.StringSliceVar(&conditions.Classes, "classes", nil,
		"filter: the `NAMES` or numbers to keep (default: the first two)")
	flags.IntVar(&conditions.Ranks, "ranks", 0, "ranks: run `N` processes (default 2)")
	flags.Var((*span)(&conditions.Step), "step", "emulate a training step of this length, in place of the mode model")
	flags.BoolVar(&conditions.Cold, "cold", false, "drop each library's data from the page cache before its probes")
	flags.String("workers", "", "worker `COUNTS` for every library: 8 pins, 2,4,8 lists, 1..32 is a range")
	flags.String("prefetch", "", "prefetch `COUNTS` for every library")
	flags.String("batch-size", "", "`COUNTS` of samples in a batch (default 64)")
	flags.Var(budgetOf(&c.Tune.Budget), "budget",
		"the most that each library may take from its first batch (default 1m)")
	flags.Var((*span)(&c.Tune.StartTimeout), "start-timeout",
		"the most that imports and the first batch may take (default 10m)")
	flags.Uint64Var(&f.seed, "seed", 0, "seed `N` for the searches (default: a new one)")
	flags.StringVar(&c.Name, "name", "", "the comparison's `NAME`; the same name resumes it")
	f.table = addTableFlags(cmd)
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show what the libraries print")
	return cmd
}

func (f *compareFlags) run(cmd *cobra.Command, g *globals) error {
	if err := f.table.check(g); err != nil {
		return err
	}
	if f.list {
		f.comparison.Say = func(format string, arguments ...any) { cmd.PrintErrf(format+"\n", arguments...) }
		libraries, err := f.comparison.List(cmd.Context())
		if err != nil {
			return err
		}
		return g.print(cmd, libraries, view.Libraries(libraries))
	}
	rows, err := f.measure(cmd, g)
	if len(rows) == 0 {
		return err
	}
	text := view.Comparison(rows)
	if rows[0].Best != nil {
		text += g.nextSteps(rows[0].Study)
	}
	return errors.Join(err, f.table.write(cmd, g, table{rows, text,
		func() ([]byte, error) { return export.ComparisonCSV(rows) }, func() ([]byte, error) {
			return report.Comparison(rows)
		}}))
}

func (f *compareFlags) measure(cmd *cobra.Command, g *globals) (rows []compare.Row, err error) {
	progress := view.NewProgress(os.Stderr)
	defer progress.Close()
	shared := targetFlags{options: f.comparison.Tune, seed: f.seed, verbose: f.verbose}
	if f.comparison.Tune, err = shared.parse(cmd, nil, progress); err != nil {
		return nil, err
	}
	f.comparison.Say, f.comparison.Tune.Progress, f.comparison.Tune.Began =
		progress.Say, progress.Update, progress.Began
	err = g.withDatabase(storage.Open, func(db *storage.DB) (err error) {
		rows, err = f.comparison.Run(cmd.Context(), db)
		return err
	})
	return rows, err
}

func newFeed() *cobra.Command {
	return &cobra.Command{
		Use:    "feed",
		Short:  "Run the built-in loader for its adapter in compare",
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return compare.Feed(cmd.Context(), os.Stdin, os.Stdout) },
	}
}

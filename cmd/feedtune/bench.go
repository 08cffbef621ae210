package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/bench"
	"github.com/feedtune/feedtune/tuner"
)

func newBench(g *globals) *cobra.Command {
	options := bench.Options{Budget: tuner.DefaultBudget}
	var samplers []string
	var save string
	cmd := &cobra.Command{
		Use:   "bench [LANDSCAPE...]",
		Short: "Compare searches on replayed landscapes",
		Long: `Compare searches on replayed landscapes: the seconds until the mean answer over the seeds
stays at 90% and at 95% of the best rate, and the final answer's share of it.

A LANDSCAPE is a file, a built-in one by name (photos, cliff-3), or a set: recorded (the default),
develop or report. The generated families are ` + strings.Join(bench.Families(), ", ") + ".",
		Example: `  feedtune bench
  feedtune bench mine.json --sampler feedtune,tpe --seeds 50
  feedtune bench report --save landscapes`,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if options.Seeds < 1 || options.Seeds > bench.MaxSeeds {
				return fmt.Errorf("--seeds must be from 1 to %d", bench.MaxSeeds)
			}
			if slices.ContainsFunc(samplers, func(s string) bool { return !slices.Contains(studies.Samplers(), s) }) {
				return errors.New("--sampler: choose from " + strings.Join(studies.Samplers(), ", "))
			}
			if len(arguments) == 0 {
				arguments = []string{"recorded"}
			}
			landscapes, err := bench.Select(arguments)
			if err != nil {
				return err
			}
			if save != "" {
				return bench.Save(save, landscapes)
			}
			results := []bench.Result{}
			for _, landscape := range landscapes {
				cmd.PrintErrf("Replaying %s, %d seeds\n", landscape.Name, options.Seeds)
				for _, options.Sampler = range samplers {
					result, err := bench.Run(cmd.Context(), landscape, options)
					if err != nil {
						return err
					}
					results = append(results, result)
				}
			}
			return g.print(cmd, results, view.Bench(results))
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&samplers, "sampler", studies.Samplers(), "the `SAMPLERS` to compare")
	flags.IntVar(&options.Seeds, "seeds", 20, "run `N` studies for each landscape and sampler")
	flags.Uint64Var(&options.FirstSeed, "seed", 1, "the first study's seed `N`")
	flags.Var(budgetOf(&options.Budget), "budget", "each study's budget, in virtual time")
	flags.BoolVar(&options.FreshProcess, "fresh-process", false, "pay for a new process in every trial")
	flags.StringVar(&save, "save", "", "write the landscapes into this `DIR`, and replay nothing")
	return cmd
}

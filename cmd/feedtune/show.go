package main

import (
	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
)

func newShow(g *globals) *cobra.Command {
	var withTrials bool
	cmd := &cobra.Command{
		Use:   "show [STUDY]",
		Short: "Show a study's answer and its evidence",
		Long: "Show a study's answer and its evidence. The default is the latest study started from " +
			"this folder, else the latest.",
		Example:           "  feedtune show\n  feedtune show photos --trials\n  feedtune show photos --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: g.completeStudies,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			study, err := g.findStudy(arguments)
			if err != nil {
				return err
			}
			text := view.Study(study)
			if curve := view.Curve(study); curve != "" {
				text += "\n" + curve
			}
			text += g.nextSteps(study)
			if withTrials {
				text = view.Trials(study) + "\n" + text
			}
			return g.print(cmd, study, text)
		},
	}
	cmd.Flags().BoolVar(&withTrials, "trials", false, "list every trial")
	return cmd
}

package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/feedtune/feedtune/internal/output/view"
)

func newShow(g *globals) *cobra.Command {
	var withTrials, follows bool
	cmd := &cobra.Command{
		Use:   "show [STUDY]",
		Short: "Show a study's answer and its evidence",
		Long: "Show a study's answer and its evidence. The default is the latest study started from " +
			"this folder, else the latest.",
		Example:           "  feedtune show\n  feedtune show photos --trials\n  feedtune show photos --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: g.completeStudies,
	}
	cmd.Flags().BoolVar(&withTrials, "trials", false, "list every trial")
	cmd.Flags().BoolVarP(&follows, "follow", "f", false, "show it again as it changes, until it has finished")
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		for shown := ""; ; {
			study, err := g.findStudy(arguments)
			if err != nil {
				return err
			}
			text := view.Study(study)
			if curve := view.Curve(study); curve != "" {
				text += "\n" + curve
			}
			if text += g.nextSteps(study); withTrials {
				text = view.Trials(study) + "\n" + text
			}
			if text != shown {
				err = g.print(cmd, study, beforeRefresh(follows, shown == "")+text)
			}
			if shown, arguments = text, []string{study.Name}; err != nil || !follows || study.Finished {
				return err
			}
			select {
			case <-time.After(time.Second):
			case <-cmd.Context().Done():
				return nil
			}
		}
	}
	return cmd
}

// beforeRefresh clears a terminal, and otherwise sets the texts apart.
func beforeRefresh(follows, isFirst bool) string {
	switch {
	case follows && term.IsTerminal(int(os.Stdout.Fd())):
		return "\033[H\033[2J"
	case isFirst:
		return ""
	}
	return "\n"
}

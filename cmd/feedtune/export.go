package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/export"
	"github.com/feedtune/feedtune/internal/textfile"
)

func newExport(g *globals) *cobra.Command {
	var format, out string
	cmd := &cobra.Command{
		Use:   "export [STUDY]",
		Short: "Write a study's best configuration",
		Long:  "Write a study's best configuration. The default is the latest study started from this folder, else the latest.",
		Example: `  feedtune export --format yaml --out loader.yaml
  feedtune export photos --format torch     # for DataLoader(dataset, **json.load(file))`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: g.completeStudies,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			study, err := g.findStudy(arguments)
			if err != nil {
				return err
			}
			if g.json {
				format = cmp.Or(format, "json")
			}
			result, err := export.Answer(study, cmp.Or(format, export.FormatOf(out), "yaml"))
			if err != nil {
				return err
			}
			if out == "" || out == "-" {
				out = "stdout"
				_, err = cmd.OutOrStdout().Write(result.Data)
			} else {
				err = g.writeFile(out, result.Data)
			}
			if err != nil {
				return err
			}
			cmd.PrintErrf("Exported the study %s to %s\n", study.Name, out)
			for _, note := range result.Notes {
				cmd.PrintErrln("note:", note)
			}
			for _, warning := range study.Warnings {
				cmd.PrintErrf("warning (%s): %s\n", warning.Code, warning.Message)
			}
			return nil
		},
	}
	addChoice(cmd, &format, "format", "the format (default: by the name of --out, else yaml)", export.Formats()...)
	cmd.Flags().StringVar(&out, "out", "", "write to this `FILE` instead of stdout")
	return cmd
}

// writeFile replaces a file, unless it is the database.
func (g *globals) writeFile(path string, data []byte) error {
	if err := g.checkNotDatabase(path); err != nil {
		return err
	}
	return textfile.Write(path, data)
}

func (g *globals) checkNotDatabase(path string) error {
	database, _ := g.databasePath() // with no path there is no file to protect
	if ours, err := os.Stat(database); err == nil {
		if other, err := os.Stat(path); err == nil && os.SameFile(ours, other) {
			return fmt.Errorf("--out %s is the database; name another file", path)
		}
	}
	return nil
}

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/internal/base/yamlfile"
	"github.com/feedtune/feedtune/internal/output/export"
	"github.com/feedtune/feedtune/internal/output/inplace"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/storage"
)

func newExport(g *globals) *cobra.Command {
	var format, out, into, at string
	cmd := &cobra.Command{
		Use:   "export [STUDY]",
		Short: "Write a study's best configuration",
		Long: "Write a study's best configuration. The default is the latest study started from this folder, else " +
			"the latest. Among those of many machines it is the one that matches this hardware.",
		Example: `  feedtune export --format yaml --out loader.yaml
  feedtune export photos --format torch     # for DataLoader(dataset, **json.load(file))
  feedtune export --into config.yaml --at data.loader`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: g.completeStudies,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			var study *studies.Study
			var note string
			err := g.withDatabase(storage.OpenExisting, func(db *storage.DB) (err error) {
				study, note, err = session.FindForHere(cmd.Context(), db, strings.Join(arguments, ""))
				return err
			})
			if err != nil {
				return err
			}
			if note != "" {
				cmd.PrintErrln("warning:", note)
			}
			if into != "" && (out != "" || format != "") {
				return errors.New(
					"--into takes its format from the file, and writes there; leave out --out and --format")
			}
			if into != "" {
				return g.exportInto(cmd, study, into, at)
			}
			if g.json {
				format = cmp.Or(format, "json")
			}
			result, err := export.Answer(study, cmp.Or(format, export.FormatOf(out), "yaml"), at)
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
			printNotes(cmd, study, result)
			return nil
		},
	}
	addChoice(cmd, &format, "format", "the format (default: by the name of --out, else yaml)", export.Formats()...)
	cmd.Flags().StringVar(&out, "out", "", "write to this `FILE` instead of stdout")
	cmd.Flags().StringVar(&into, "into", "",
		"change the values in your own YAML, JSON or TOML `FILE`, and print the difference")
	cmd.Flags().StringVar(&at, "at", "", "the dotted `PATH` of the keys, for --into, lightning, hydra and mmengine")
	return cmd
}

func (g *globals) exportInto(cmd *cobra.Command, study *studies.Study, path, at string) error {
	before, err := textfile.ReadBytes(path, yamlfile.MaxBytes)
	if err != nil {
		return fmt.Errorf("--into: %w", err)
	}
	result, err := export.Into(study, path, before, at)
	if err != nil {
		return err
	}
	difference := redact.Text(inplace.Difference(path, before, result.Data))
	if bytes.Equal(before, result.Data) {
		cmd.PrintErrf("%s already has the settings of the study %s\n", path, study.Name)
	} else if err := g.writeFile(path, result.Data); err != nil {
		return err
	}
	printNotes(cmd, study, result)
	return g.print(cmd, map[string]any{
		"study": study.Name, "changed": !bytes.Equal(before, result.Data), "difference": difference,
	}, difference)
}

func printNotes(cmd *cobra.Command, study *studies.Study, result export.Result) {
	for _, note := range result.Notes {
		cmd.PrintErrln("note:", note)
	}
	for _, warning := range study.Warnings {
		cmd.PrintErrf("warning (%s): %s\n", warning.Code, warning.Message)
	}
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

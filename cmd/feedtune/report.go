package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/storage"
)

func newReport(g *globals) *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "report [STUDY...]",
		Short: "Write studies as one offline HTML file, with plots",
		Long: "Write studies as one offline HTML file, with plots. The default is the latest study " +
			"started from this folder, else the latest. If that is from a comparison, a sweep or a merge, it is the " +
			"table of them all, as it is for the name of a comparison or a sweep.",
		Example:           "  feedtune report --out report.html\n  feedtune report laptop cluster --out both.html",
		ValidArgsFunction: g.completeStudies,
		RunE: func(cmd *cobra.Command, names []string) error {
			var page []byte
			err := g.withDatabase(storage.OpenExisting, func(db *storage.DB) (err error) {
				page, err = session.Report(db, names)
				return err
			})
			if err == nil {
				err = g.writeFile(out, page)
			}
			if err != nil {
				return err
			}
			return g.print(cmd, map[string]string{"out": out}, fmt.Sprintf("Wrote %s\n", out))
		},
	}
	cmd.Flags().StringVar(&out, "out", "report.html", "write to this `FILE`")
	return cmd
}

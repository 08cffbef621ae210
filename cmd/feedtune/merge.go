package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/storage"
)

func newMerge(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "merge FILE...",
		Short:   "Copy the studies of other databases into one",
		Example: "  feedtune merge --db all.db a.db b.db\n  feedtune sweep --show --db all.db",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("name the databases to copy from, as in: feedtune merge --db all.db a.db b.db")
			}
			return g.withDatabase(storage.Open, func(db *storage.DB) error {
				files, err := session.Merge(cmd.Context(), db, paths)
				text := ""
				for _, file := range files {
					if file.Error != "" {
						cmd.PrintErrln("not merged:", file.Error)
					} else {
						text += fmt.Sprintf("%s: %d added, %d updated, %d unchanged\n", file.File, len(file.Added),
							len(file.Updated), len(file.Unchanged))
					}
				}
				return errors.Join(err, g.print(cmd, files, text))
			})
		},
	}
}

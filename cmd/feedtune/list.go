package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/storage"
)

func newList(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the stored studies, the latest first",
		Example: "  feedtune list\n  feedtune list --db cluster.db --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			entries := []studies.Overview{}
			err := g.withDatabase(storage.OpenExisting, func(db *storage.DB) (err error) {
				entries, err = session.List(db)
				return err
			})
			if err != nil && !errors.Is(err, storage.ErrNoDatabase) {
				return err
			}
			return g.print(cmd, entries, view.List(entries))
		},
	}
}

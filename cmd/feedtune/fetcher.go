package main

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/process/peer"
	"github.com/feedtune/feedtune/internal/task/fetcher"
)

const fetcherName = "fetcher"

// fetcherCommand is what a job starts once its files turn out to be slow, or nil.
func fetcherCommand() []string {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	return []string{self, fetcherName}
}

func newFetcher() *cobra.Command {
	return &cobra.Command{
		Use: fetcherName, Hidden: true, Args: cobra.ExactArgs(1),
		PersistentPreRun: func(*cobra.Command, []string) {}, // it has no use for a config file
		RunE: func(cmd *cobra.Command, arguments []string) error {
			var handle fetcher.Handle
			listener, err := peer.Listener()
			if errors.Join(err, json.Unmarshal([]byte(arguments[0]), &handle)) != nil {
				return errors.New("this command serves `feedtune run`; run that")
			}
			return fetcher.Serve(cmd.Context(), listener, handle)
		},
	}
}

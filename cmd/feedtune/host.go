package main

import (
	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/output/view"
)

func newHost(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "host",
		Short:   "Show the cores, memory, /dev/shm and GPUs that this process may really use",
		Example: "  feedtune host\n  srun -c 8 feedtune host --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info := host.Detect(cmd.Context())
			return g.print(cmd, info, view.Host(info))
		},
	}
}

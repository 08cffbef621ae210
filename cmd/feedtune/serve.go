package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/task/serve"
)

func newServe(g *globals) *cobra.Command {
	var options serve.Options
	var address string
	cmd := &cobra.Command{
		Use:   "serve DIR",
		Short: "Serve a folder read-only over a slow link, to rehearse a remote run",
		Long: "Serve a folder read-only over a slow link, to rehearse a remote run. Ctrl-C ends it, and prints " +
			"the counts.",
		Example: `  feedtune serve ./shards --latency 30ms --bandwidth 100MB
  feedtune tune 'http://127.0.0.1:8000/shard-{000..063}.tar'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			server, err := serve.New(arguments[0], options)
			if err != nil {
				return err
			}
			defer server.Close()
			if err := server.Listen(cmd.Context(), address, func(url string) {
				cmd.PrintErrf("Serving %s at %s/ and its counts at %s\n", arguments[0], url, serve.CountsPath)
			}); err != nil {
				return err
			}
			c := server.Counts()
			return g.print(cmd, c, fmt.Sprintf("%d requests, %s sent, %d rate limited, %d injected errors\n",
				c.Requests, humanize.IBytes(uint64(c.Bytes)), c.RateLimited, c.Errors))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&address, "listen", "127.0.0.1:8000",
		"the `ADDRESS`; a port alone is on loopback, and 0.0.0.0:8000 lets anyone read the folder")
	flags.Var((*span)(&options.Latency), "latency", "the time before each reply")
	flags.Var((*size)(&options.BytesPerSecond), "bandwidth",
		"bytes a second for all connections together, such as 100MB")
	flags.Var((*size)(&options.ConnectionBytesPerSecond), "connection-bandwidth",
		"bytes a second for each connection, as S3 limits them")
	flags.IntVar(&options.Concurrency, "concurrency", 0, "serve `N` requests at once, and let the others wait")
	flags.Float64Var(&options.RequestsPerSecond, "rate-limit", 0, "answer 429 above `N` requests a second")
	flags.Float64Var(&options.ErrorRate, "error-rate", 0,
		"the `SHARE` of requests that get a 503, a reset or half a body")
	flags.Uint64Var(&options.Seed, "seed", 0, "seed `N` for the errors")
	return cmd
}

package view

import (
	"fmt"

	"github.com/feedtune/feedtune/internal/task/bench"
)

// Bench returns a table of benchmark results.
func Bench(results []bench.Result) string {
	seconds := func(s *float64) string {
		if s == nil {
			return "never"
		}
		return fmt.Sprintf("%.1f", *s)
	}
	rows := [][]string{{"landscape", "sampler", "s to 90%", "s to 95%", "final answer", "trials", "s in all"}}
	for _, r := range results {
		rows = append(rows, []string{
			r.Landscape, r.Sampler, seconds(r.To90), seconds(r.To95),
			fmt.Sprintf("%.1f%%", 100*r.FinalShare), fmt.Sprintf("%.0f", r.Trials), fmt.Sprintf("%.0f", r.Seconds),
		})
	}
	return Table(rows)
}

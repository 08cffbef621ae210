package export

import (
	"cmp"

	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/probe"
)

// SweepCSV has a row for each cell on each node.
func SweepCSV(table *sweep.Table) ([]byte, error) {
	hardware, configs := map[string]string{}, map[[2]string]string{}
	for _, kind := range table.Kinds {
		hardware[kind.Name] = kind.Hardware.String()
		for _, c := range kind.Cells {
			configs[[2]string{kind.Name, c.Cell}] = c.Config.String()
		}
	}
	rows := [][]any{{"node", "kind", "hardware", "cell", "state", "samples_per_second", "low", "high", "accelerators",
		"cache", "bottleneck",
		"config", "kind_config", "of_kind", "slow", "cause", "error", "study"}}
	for _, r := range table.Rows {
		best := cmp.Or(r.Best, &probe.Summary{})
		rows = append(rows, []any{r.Node, r.Kind, hardware[r.Kind], r.Cell, r.State, measured(best.Rate),
			measured(best.Low), measured(best.High), measured(r.Accelerators), r.Cache, r.Bottleneck,
			best.Config.String(), configs[[2]string{r.Kind, r.Cell}], measured(r.OfKind), r.Slow, r.Cause, r.Error,
			r.Study})
	}
	return csvOf(rows)
}

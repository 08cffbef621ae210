package export

import (
	"cmp"

	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/probe"
)

// ComparisonCSV has a row for each library.
func ComparisonCSV(rows []compare.Row) ([]byte, error) {
	table := [][]any{{"rank", "library", "default_samples_per_second", "default_low", "default_high",
		"samples_per_second", "low", "high",
		"config", "first_batch_seconds", "cores", "memory_bytes", "conversion_seconds", "conversion_bytes", "error",
		"study"}}
	for _, r := range rows {
		usual, best := cmp.Or(r.Baseline, &probe.Summary{}), cmp.Or(r.Best, &probe.Summary{})
		table = append(table, []any{measured(int64(r.Rank)), r.Library, measured(usual.Rate), measured(usual.Low),
			measured(usual.High), measured(best.Rate), measured(best.Low), measured(best.High),
			best.Config.String(), measured(best.FirstBatchSeconds), measured(best.Cores),
			measured(best.Resources.Memory.Used),
			measured(r.Conversion.Seconds), measured(r.Conversion.Bytes), r.Error, r.Name})
	}
	return csvOf(table)
}

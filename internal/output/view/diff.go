package view

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/feedtune/feedtune/internal/task/diff"
)

// Diff says whether the batches are the same, and how the rates compare.
func Diff(r diff.Report) string {
	text := fmt.Sprintf("The same %s, bit for bit.", english.Plural(r.Batches, "batch", "batches"))
	if d := r.Difference; d != nil {
		rank := ""
		if d.Rank > 0 {
			rank = fmt.Sprintf(" of rank %d", d.Rank)
		}
		text = oneLine(fmt.Sprintf("Batch %d%s differs, in %s: %s.", d.Batch, rank, d.Field, d.How))
	} else if r.Largest > 0 {
		text = fmt.Sprintf("The same %s, to within %.2g.", english.Plural(r.Batches, "batch", "batches"), r.Largest)
	}
	gain := r.Gain
	return text + fmt.Sprintf(" Loading is %s as fast (%s to %s): from %s to %s samples/s.\n", times(gain.Ratio),
		times(gain.Low), times(gain.High), Rate(r.FirstRate), Rate(r.SecondRate))
}

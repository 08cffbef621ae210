package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/sweep"
)

// Sweep returns a table for each kind of hardware, and a line for each finding.
func Sweep(table *sweep.Table) string {
	var text strings.Builder
	for _, kind := range table.Kinds {
		fmt.Fprintf(&text, "%s\n\n", oneLine(KindTitle(kind)))
		if len(kind.Cells) > 0 {
			text.WriteString(Table(KindRows(kind)) + "\n")
		}
	}
	for _, line := range SweepFindings(table) {
		text.WriteString(oneLine(line) + "\n")
	}
	return text.String()
}

// KindTitle names a kind's hardware and its nodes.
func KindTitle(kind sweep.Kind) string {
	const shown = 6
	nodes := strings.Join(kind.Nodes[:min(shown, len(kind.Nodes))], ", ")
	if len(kind.Nodes) > shown {
		nodes += fmt.Sprintf(" and %d more", len(kind.Nodes)-shown)
	}
	return fmt.Sprintf("Kind %s: %s (%s)", kind.Name, kind.Hardware, nodes)
}

// KindRows has a row for each cell, below the titles.
func KindRows(kind sweep.Kind) [][]string {
	rows := [][]string{
		{"cell", "nodes", "samples/s", "95% interval", "accelerators", "page cache", "bound by", "best settings"},
	}
	for _, c := range kind.Cells {
		accelerators := ""
		if c.Accelerators > 0 {
			accelerators = Rate(c.Accelerators)
		}
		rows = append(rows,
			[]string{
				c.Cell, strconv.Itoa(c.Nodes), Rate(c.Rate), interval(c.Low, c.High), accelerators, c.Cache,
				c.Bottleneck, c.Config.String(),
			})
	}
	return withoutEmptyColumns(rows)
}

func withoutEmptyColumns(rows [][]string) [][]string {
	kept := make([][]string, len(rows))
	for column := range rows[0] {
		if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
			for i, row := range rows {
				kept[i] = append(kept[i], cmp.Or(row[column], "-"))
			}
		}
	}
	return kept
}

// SweepFindings returns what needs attention, and how to read the table.
func SweepFindings(table *sweep.Table) (lines []string) {
	var slow, compared, hasWorkloads, wasCached bool
	for _, row := range table.Rows {
		switch {
		case row.Slow:
			lines = append(lines,
				fmt.Sprintf("slow: %s on %s, %.0f%% below kind %s: %s.", row.Node, row.Cell, 100*(1-row.OfKind),
					row.Kind, row.Cause))
		case row.State == sweep.Failed:
			lines = append(lines, fmt.Sprintf("failed: %s on %s: %s", row.Node, row.Cell, headline(row.Error)))
		}
		slow, compared, hasWorkloads = slow || row.Slow, compared || row.OfKind > 0, hasWorkloads ||
			row.Accelerators > 0
		wasCached = wasCached || row.Accelerators > 0 && (row.Cache == "warm" || row.Cache == "mixed")
	}
	isUndecided := slices.ContainsFunc(table.Kinds, func(kind sweep.Kind) bool {
		return slices.ContainsFunc(kind.Cells, func(c sweep.KindCell) bool { return studies.IsTooWide(c.Low, c.High) })
	})
	for _, r := range table.Regressions {
		lines = append(lines,
			fmt.Sprintf("regression: %s on %s, from %s to %s samples/s: %s.", r.Node, r.Cell, Rate(r.Before),
				Rate(r.Rate), r.Cause))
	}
	for _, note := range []struct {
		applies bool
		text    string
	}{
		{table.Count(sweep.Waiting) > 0, fmt.Sprintf("%d of %d cells have not run.", table.Count(sweep.Waiting),
			len(table.Rows))},
		{isUndecided, "Where it cannot tell yet, the probes were too noisy; three times the budget should do."},
		{compared && !slow, "No node is slower than its kind beyond the noise."},
		{table.Compared > 0 &&
			table.Regressions == nil,
			fmt.Sprintf("No regression is confirmed in the %d of %d cells that both databases have.", table.Compared,
				len(table.Rows))},
		{hasWorkloads, "Accelerators: how many one node keeps 90% busy with the built-in loader, if each takes what " +
			"the workload's preset says."},
		{wasCached, "Where the page cache is warm or mixed, data came from memory, so storage may feed fewer. Raise " +
			"--data-size, or check that --data-dir is no tmpfs. A network file system may always say warm."},
	} {
		if note.applies {
			lines = append(lines, note.text)
		}
	}
	return lines
}

// Outcome is a study's answer in one line.
func Outcome(study *studies.Study) string {
	if study.Best == nil {
		return "no answer"
	}
	return fmt.Sprintf("%s samples/s with %s", Rate(study.Best.Rate), study.Best.Config)
}

// Plan lists the cells and what they cost.
func Plan(plan sweep.Plan) string {
	rows := [][]string{{"cell", "budget"}}
	for _, cell := range plan.Cells {
		rows = append(rows, []string{cell.Label, cell.Budget.String()})
	}
	return Table(rows) + fmt.Sprintf("\nOn each node: %d cells, in at most %s and their starts.\n", len(plan.Cells),
		plan.Cost())
}

package view

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/probe"
)

// Libraries returns the table of `compare --list`.
func Libraries(libraries []*compare.Library) string {
	rows := [][]string{{"library", "installed", "modes", "notes"}}
	for _, l := range libraries {
		installed, note := "yes", l.Python
		if !l.Installed {
			installed, note = "no", strings.TrimPrefix(headline(l.Missing), "not installed: ")
		}
		if !l.Tested {
			note = "untested; " + note
		}
		rows = append(rows, []string{l.Name, installed, strings.Join(l.Modes, ","), note})
	}
	return Table(rows)
}

func headline(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// Comparison returns the ranking, and a line for each library that has no answer or a warning.
func Comparison(rows []compare.Row) string {
	text := fmt.Sprintf("Comparison %s: %s\n\n", oneLine(rows[0].Comparison), oneLine(rows[0].Conditions))
	text += Table(ComparisonRows(rows)) + "\n"
	for _, line := range ComparisonFindings(rows) {
		text += oneLine(line) + "\n"
	}
	return text + oneLine(ComparisonVerdict(rows)) + "\n"
}

// ComparisonRows has a row for each library, below the titles.
func ComparisonRows(rows []compare.Row) [][]string {
	table := [][]string{
		{
			"rank", "library", "default/s (95%)", "tuned/s (95%)", "2 epochs", "first batch", "cores", "memory",
			"conversion", "best settings",
		},
	}
	withInterval := func(s *probe.Summary) string {
		if s == nil {
			return "-"
		}
		return fmt.Sprintf("%s (%s)", Rate(s.Rate), interval(s.Low, s.High))
	}
	for _, r := range rows {
		if r.Best == nil {
			table = append(table, []string{"-", r.Library, "-", "-", "-", "-", "-", "-", "-", "-"})
			continue
		}
		epochs, conversion := "-", "none"
		if r.TwoEpochsSeconds > 0 {
			epochs = duration(r.TwoEpochsSeconds)
		}
		if r.Conversion.Bytes > 0 {
			conversion = duration(r.Conversion.Seconds) + ", " + humanize.IBytes(uint64(r.Conversion.Bytes))
		}
		table = append(table, []string{strconv.Itoa(r.Rank), r.Library, withInterval(r.Baseline), withInterval(r.Best),
			epochs, duration(r.Best.FirstBatchSeconds),
			fmt.Sprintf("%.1f", r.Best.Cores), humanize.IBytes(uint64(r.Best.Resources.Memory.Used)), conversion,
			r.Best.Config.String()})
	}
	return table
}

// ComparisonFindings says why a library has no answer, and names the warnings of the others.
func ComparisonFindings(rows []compare.Row) (lines []string) {
	caches := map[string]bool{}
	for _, r := range rows {
		var codes []string
		for _, warning := range r.Warnings {
			if warning.Code == compare.RoughPrediction { // it is the comparison's, and show does not know it
				lines = append(lines, r.Library+": "+warning.Message+".")
			} else {
				codes = append(codes, warning.Code)
			}
		}
		if r.Best == nil {
			lines = append(lines, r.Library+": "+cmp.Or(headline(r.Error), "it was interrupted"))
		} else if codes != nil {
			lines = append(lines, fmt.Sprintf("%s has warnings (%s); `feedtune show %s` explains them.", r.Library,
				strings.Join(codes, ", "), shell.Quote(r.Name)))
		}
		if r.Best != nil && r.BudgetNeeded > 0 {
			lines = append(lines,
				fmt.Sprintf("%s: it cannot tell yet; --budget %s should do.", r.Library, budget(r.BudgetNeeded)))
		}
		if r.Best != nil {
			caches[r.Best.Cache] = true
		}
	}
	if caches["warm"] && caches["cold"] {
		lines = append(lines,
			"Some libraries read from the page cache and others from storage; --cold makes that even.")
	}
	return lines
}

// ComparisonVerdict names the libraries of the first rank.
func ComparisonVerdict(rows []compare.Row) string {
	var first []string
	for _, r := range rows {
		if r.Rank == 1 {
			first = append(first, r.Library)
		}
	}
	switch {
	case len(first) == 0:
		return "No library has an answer."
	case len(first) > 1:
		return "The fastest are " + strings.Join(first, ", ") + ", which cannot be told apart."
	case len(rows) == 1 || rows[1].Best == nil:
		return "Only " + first[0] + " has an answer."
	}
	return fmt.Sprintf("The fastest is %s, at %s the rate of %s.", first[0],
		times(rows[0].Best.Rate/rows[1].Best.Rate), rows[1].Library)
}

package report

import (
	"slices"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/probe"
)

// Comparison returns the report of a comparison of libraries.
func Comparison(rows []compare.Row) ([]byte, error) {
	p := part{Title: rows[0].Conditions, Table: view.ComparisonRows(rows)}
	o := overview{
		Title: "comparison " + rows[0].Comparison, Verdict: view.ComparisonVerdict(rows),
		Findings: view.ComparisonFindings(rows),
	}
	if ranked := slices.DeleteFunc(slices.Clone(rows), func(r compare.Row) bool {
		return r.Best == nil
	}); len(ranked) > 0 {
		p.Title += "; on " + ranked[0].Host.String()
		most := 0.0
		for _, r := range ranked {
			most = max(most, min(r.Best.High, 1.5*r.Best.Rate))
		}
		for page := range slices.Chunk(ranked, 7) { // as many as a plot can label
			p.Charts = append(p.Charts, byLibrary(page, most))
		}
	}
	o.Parts = []part{p}
	return render("overview.html", o)
}

// byLibrary lays the bars on their side, so that each has room for its name.
func byLibrary(rows []compare.Row, most float64) chart {
	const margin = 84
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = clipped(r.Library, 11)
	}
	c := chart{Title: "Tuned against default", Caption: "Blue is tuned, and orange the default. " + intervalCaption,
		X: linear(rateLabel, most, direction{margin, right}), Y: named("", names, direction{top, bottom}),
		Indent: margin - left}
	for i, r := range rows {
		for j, s := range []*probe.Summary{r.Best, r.Baseline} {
			if s != nil {
				y, class := float64(i)+0.36*float64(j)-0.18, []string{"answer", "baseline"}[j]
				height := 0.34 * c.Y.step()
				c.Boxes = append(c.Boxes,
					box{margin, c.Y.at(y) - height/2, c.X.at(s.Rate) - margin, height, 1, class, r.Library + ": " +
						view.Rate(s.Rate)})
				if !studies.IsTooWide(s.Low, s.High) {
					c.addLine("ink", [2]float64{s.Low, y}, [2]float64{s.High, y})
				}
			}
		}
	}
	return c
}

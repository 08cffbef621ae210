package report

import (
	"cmp"
	"fmt"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/task/sweep"
)

// An overview is a page of tables over many studies.
type overview struct {
	Title, Verdict string
	Findings       []string
	Parts          []part
}

type part struct {
	Title  string
	Table  [][]string
	Charts []chart
}

// Sweep returns the report of a sweep's table.
func Sweep(table *sweep.Table) ([]byte, error) {
	o := overview{Title: "sweep " + table.Sweep, Findings: view.SweepFindings(table)}
	rows, slow := map[[2]string][]*sweep.Row{}, map[string]bool{}
	for _, row := range table.Rows {
		if key := [2]string{row.Kind, row.Cell}; row.Best != nil {
			rows[key] = append(rows[key], row)
		}
		if row.Slow {
			slow[row.Node] = true
		}
	}
	nodes := 0
	for _, kind := range table.Kinds {
		p := part{Title: view.KindTitle(kind), Table: view.KindRows(kind)}
		for _, cell := range kind.Cells {
			if len(kind.Nodes) > 1 {
				p.Charts = append(p.Charts, byNode(cell, rows[[2]string{kind.Name, cell.Cell}]))
			}
		}
		nodes, o.Parts = nodes+len(kind.Nodes), append(o.Parts, p)
	}
	o.Verdict = fmt.Sprintf("Nodes: %d. Kinds of hardware: %d. Slow nodes: %d. Failed cells: %d.", nodes,
		len(table.Kinds), len(slow), table.Count(sweep.Failed))
	return render("overview.html", o)
}

func byNode(cell sweep.KindCell, rows []*sweep.Row) chart {
	names, most := make([]string, len(rows)), 0.0
	for i, row := range rows {
		names[i], most = row.Node, max(most, row.Best.Rate)
	}
	c := chart{
		Title: cell.Cell, Caption: "The line is the kind's median. A cross is a slow node.",
		X: named("node", names, across), Y: linear(rateLabel, most, up),
	}
	c.addLine("answer", [2]float64{-1, cell.Rate}, [2]float64{float64(len(rows)), cell.Rate})
	for i, row := range rows {
		d := dot{
			c.X.at(float64(i)), c.Y.at(row.Best.Rate), "trial",
			row.Node + ": " + cmp.Or(row.Cause, view.Rate(row.Best.Rate)),
		}
		if row.Slow {
			c.Crosses = append(c.Crosses, d)
		} else {
			c.Dots = append(c.Dots, d)
		}
	}
	return c
}

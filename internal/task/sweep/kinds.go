package sweep

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// A Kind is nodes of like hardware.
type Kind struct {
	Name     string     `json:"kind"`
	Hardware host.Info  `json:"hardware"`
	Nodes    []string   `json:"nodes"`
	Cells    []KindCell `json:"cells"`
}

// A KindCell is one cell on the nodes of a kind that have an answer and are not slow.
type KindCell struct {
	Cell  string `json:"cell"`
	Nodes int    `json:"nodes"`
	// Config is the answer of the most nodes, and of the fastest among equals.
	Config probe.Config `json:"config"`
	// The figures are the medians over the nodes.
	Rate         float64 `json:"samples_per_second"`
	Low          float64 `json:"low"`
	High         float64 `json:"high"`
	Accelerators float64 `json:"accelerators,omitempty"`
	Bottleneck   string  `json:"bottleneck"`
	Cache        string  `json:"cache,omitempty"`
}

type group struct {
	hardware host.Info
	nodes    []string
	rows     []*Row
}

// leastHome is the size of a kind that takes in a lone node with its processors. That node
// has probably lost memory or cores, and as a kind of its own it could never be flagged.
const leastHome = 4

func sameKind(a, b host.Info) bool { return a.Like(b) && len(a.GPUs) == len(b.GPUs) }

func groupsOf(rows []*Row) []*group {
	var groups []*group
	seen := map[[2]string]*group{}
	for _, row := range rows {
		key := [2]string{row.Node, row.machine.String()}
		if seen[key] == nil {
			i := slices.IndexFunc(groups, func(g *group) bool { return sameKind(g.hardware, row.machine) })
			if i < 0 {
				i, groups = len(groups), append(groups, &group{hardware: row.machine})
			}
			seen[key], groups[i].nodes = groups[i], append(groups[i].nodes, row.Node)
		}
		seen[key].rows = append(seen[key].rows, row)
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return len(b.nodes) - len(a.nodes) })
	var kept []*group
	for _, g := range groups {
		home := slices.IndexFunc(kept, func(other *group) bool {
			fixed := g.hardware
			fixed.Cores, fixed.MemoryBytes =
				max(fixed.Cores, other.hardware.Cores), max(fixed.MemoryBytes, other.hardware.MemoryBytes)
			return len(g.nodes) == 1 && len(other.nodes) >= leastHome && fixed.Like(other.hardware)
		})
		if home < 0 {
			kept = append(kept, g)
		} else {
			kept[home].nodes, kept[home].rows = append(kept[home].nodes, g.nodes...), append(kept[home].rows, g.rows...)
		}
	}
	return kept
}

// judge groups the rows into kinds, and flags the slow ones.
func (t *Table) judge() {
	for i, g := range groupsOf(t.Rows) {
		kind := Kind{Name: kindName(i), Hardware: g.hardware, Nodes: g.nodes, Cells: []KindCell{}}
		kind.Hardware.Hostname = ""
		for _, row := range g.rows {
			row.Kind = kind.Name
		}
		cells := byCell(g.rows)
		for _, rows := range cells {
			flagSlow(rows, g.hardware, len(cells))
			kind.Cells = append(kind.Cells, summarize(slices.DeleteFunc(rows, func(r *Row) bool { return r.Slow })))
		}
		t.Kinds = append(t.Kinds, kind)
	}
}

func kindName(i int) string {
	if i < 26 {
		return string(rune('A' + i))
	}
	return fmt.Sprint("K", i+1)
}

// byCell returns the rows that have an answer, together where they measured the same.
func byCell(rows []*Row) (cells [][]*Row) {
	places := map[[2]string]int{}
	for _, row := range rows {
		if key := [2]string{row.Cell, row.digest}; row.State == Done {
			if _, seen := places[key]; !seen {
				places[key], cells = len(cells), append(cells, nil)
			}
			cells[places[key]] = append(cells[places[key]], row)
		}
	}
	return cells
}

func summarize(rows []*Row) KindCell {
	return KindCell{
		Cell: rows[0].Cell, Nodes: len(rows), Config: usualConfig(rows),
		Rate:         medianOf(rows, func(r *Row) float64 { return r.Best.Rate }),
		Low:          medianOf(rows, func(r *Row) float64 { return r.Best.Low }),
		High:         medianOf(rows, func(r *Row) float64 { return r.Best.High }),
		Accelerators: medianOf(rows, func(r *Row) float64 { return r.Accelerators }),
		Bottleneck:   usual(rows, func(r *Row) string { return r.Bottleneck }).Bottleneck,
		Cache:        usual(rows, func(r *Row) string { return r.Cache }).Cache,
	}
}

func usualConfig(rows []*Row) probe.Config {
	return usual(rows, func(r *Row) string { return r.Best.Config.String() }).Best.Config
}

// usual returns a row with the most frequent trait, and the fastest among equals.
func usual(rows []*Row, trait func(*Row) string) *Row {
	votes := map[string]int{}
	for _, row := range rows {
		votes[trait(row)]++
	}
	return slices.MaxFunc(rows, func(a, b *Row) int {
		return cmp.Or(votes[trait(a)]-votes[trait(b)], cmp.Compare(a.Best.Rate, b.Best.Rate))
	})
}

func sortedBy(rows []*Row, figure func(*Row) float64) []float64 {
	values := make([]float64, len(rows))
	for i, row := range rows {
		values[i] = figure(row)
	}
	slices.Sort(values)
	return values
}

func medianOf(rows []*Row, figure func(*Row) float64) float64 {
	values := sortedBy(rows, figure)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

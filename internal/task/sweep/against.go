package sweep

import (
	"errors"
	"math"
	"slices"
)

// A Regression is a row that is worse than it was, beyond the noise.
type Regression struct {
	Node string `json:"node"`
	Cell string `json:"cell"`
	// Rate is 0 for a cell that now fails.
	Before float64 `json:"samples_per_second_before"`
	Rate   float64 `json:"samples_per_second"`
	Cause  string  `json:"cause"`
}

// falseRegressions is the share of comparisons of whole tables in which chance confirms one.
const falseRegressions = 0.025

// Against compares each row with that node's in an earlier table, or else with the nodes of its kind there.
func (t *Table) Against(earlier *Table) error {
	type key struct{ cell, digest string }
	before, now := map[key][]*Row{}, map[key]referenceGroup{}
	for _, rows := range byCell(earlier.Rows) {
		before[key{rows[0].Cell, rows[0].digest}] = rows
	}
	for _, rows := range byCell(slices.Concat(earlier.Rows, t.Rows)) {
		now[key{rows[0].Cell, rows[0].digest}] = referenceGroupOf(rows)
	}
	for _, row := range t.Rows {
		cell := key{row.Cell, row.digest}
		peers := peersOf(row, before[cell])
		if row.State == Waiting || len(peers) == 0 {
			continue
		}
		t.Compared++
		was := normOf(peers, peers[0].machine)
		if row.State == Failed {
			t.Regressions = append(t.Regressions,
				Regression{row.Node, row.Cell, was.rate, 0, "it now fails: " + firstLine(row.Error)})
			continue
		}
		y := referenceGroupOf(peers)
		y.variance, y.freedom = now[cell].variance, now[cell].freedom
		if math.Log(was.rate)-row.logRate() > y.margin(row, len(peers), falseRegressions/float64(len(t.Rows))) {
			t.Regressions = append(t.Regressions,
				Regression{row.Node, row.Cell, was.rate, row.Best.Rate, was.cause(row)})
		}
	}
	if t.Compared == 0 {
		return errNothingToCompare
	}
	return nil
}

var errNothingToCompare = errors.New("--against: that database has none of these cells on this node or on like " +
	"hardware, so nothing was compared; sweep with the same plan and flags")

// CheckComparable refuses a plan none of whose cells the table has, before the plan is run.
func (t *Table) CheckComparable(plan Plan) error {
	for _, cell := range plan.Cells {
		digest := cell.digest()
		if slices.ContainsFunc(t.Rows, func(r *Row) bool { return r.Cell == cell.Label && r.digest == digest }) {
			return nil
		}
	}
	return errNothingToCompare
}

func peersOf(row *Row, earlier []*Row) (peers []*Row) {
	for _, other := range earlier {
		if other.Node == row.Node && other.machine.CPU == row.machine.CPU {
			return []*Row{other}
		}
		if sameKind(other.machine, row.machine) {
			peers = append(peers, other)
		}
	}
	return peers
}

package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/objectives/builtin"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// The states of a Row.
const (
	Done    = "done"
	Failed  = "failed"
	Waiting = "waiting"
)

// A Table holds the latest result of each cell on each node.
type Table struct {
	// Sweep is "" for a table of all sweeps.
	Sweep string `json:"sweep"`
	Kinds []Kind `json:"kinds"`
	Rows  []*Row `json:"rows"`
	// Compared counts the rows that an earlier database has too, and Regressions lists those that got worse.
	Compared    int          `json:"compared,omitempty"`
	Regressions []Regression `json:"regressions,omitempty"`
}

// A Row is one cell on one node.
type Row struct {
	Node  string `json:"node"`
	Kind  string `json:"kind"`
	Cell  string `json:"cell"`
	Study string `json:"study"`
	State string `json:"state"`
	Error string `json:"error,omitempty"`
	// Best is nil unless the row is Done.
	Best       *probe.Summary `json:"best"`
	Bottleneck string         `json:"bottleneck,omitempty"`
	// Cache says whether the data came from the page cache.
	Cache string `json:"cache,omitempty"`
	// Accelerators is how many a standard workload keeps 90% busy.
	Accelerators float64 `json:"accelerators,omitempty"`
	// OfKind is the rate over the median of the kind's other nodes. Cause is set if the node is Slow.
	OfKind float64 `json:"of_kind,omitempty"`
	Slow   bool    `json:"slow"`
	Cause  string  `json:"cause,omitempty"`

	machine host.Info
	digest  string
	// taken is the mean number of cores that other jobs held.
	taken float64
}

// Load reads the table of one sweep. With "", it takes all sweeps and all merged studies.
func Load(db *storage.DB, sweep string) (*Table, error) {
	all, err := entries(db, sweep)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(e entry) bool { return e.Sweep == "" && !e.isMerged })
	if len(all) == 0 {
		return nil, fmt.Errorf("there is no %s in %s; run `feedtune sweep`, or name another file with --db",
			strings.TrimSpace("sweep "+sweep), db.Path())
	}
	table := &Table{Sweep: sweep}
	for _, e := range latestOfEach(all) {
		row, err := rowOf(db, e)
		if err != nil {
			return nil, err
		}
		table.Rows = append(table.Rows, row)
	}
	table.judge()
	return table, nil
}

// latestOfEach keeps one entry for each cell and node, in the order of the plan. One that never ran hides no result.
func latestOfEach(all []entry) []entry {
	slices.SortStableFunc(all, func(a, b entry) int { return cmp.Or(a.Created.Compare(b.Created), a.id-b.id) })
	var kept []entry
	places, order := map[[3]string]int{}, map[string]int{}
	for _, e := range all {
		key := [3]string{e.Label, e.Machine.Hostname, e.Machine.String()}
		if place, seen := places[key]; !seen {
			places[key], kept = len(kept), append(kept, e)
		} else if e.tries > 0 || kept[place].tries == 0 {
			kept[place] = e
		}
		order[e.Label] = cmp.Or(order[e.Label], len(order)+1)
	}
	slices.SortStableFunc(kept, func(a, b entry) int {
		return cmp.Or(order[a.Label]-order[b.Label], len(a.Machine.Hostname)-len(b.Machine.Hostname),
			strings.Compare(a.Machine.Hostname, b.Machine.Hostname))
	})
	return kept
}

func rowOf(db *storage.DB, e entry) (*Row, error) {
	row := &Row{
		Node: cmp.Or(e.Machine.Hostname, "unnamed"), Cell: e.Label, Study: e.study, State: Waiting, Error: e.failure,
		machine: e.Machine, digest: e.Digest,
	}
	if !e.isDone() {
		if e.tries > 0 {
			row.State = Failed
		}
		return row, nil
	}
	study, err := tuner.Load(db, e.study)
	if err != nil {
		return nil, err
	}
	if study.Best == nil {
		row.State, row.Error = Failed, "the study has no answer"
		return row, nil
	}
	row.State, row.Best, row.Bottleneck = Done, study.Best, study.Diagnosis.Bottleneck
	// A deep read-ahead may read nothing during a short probe.
	if row.Cache = study.Best.Cache; row.Cache == "" && study.Baseline != nil {
		row.Cache = study.Baseline.Cache
	}
	for _, trial := range study.Trials {
		row.taken += trial.Taken(study.Host.Cores) / float64(len(study.Trials))
	}
	if workload, ok := builtin.WorkloadNamed(study.Settings[WorkloadKey]); ok && study.Step == 0 {
		row.Accelerators = workload.Accelerators(study.Best.Rate)
	}
	return row, nil
}

// WorkloadKey names a study's standard workload among its settings.
const WorkloadKey = "workload"

func (r *Row) logRate() float64 { return math.Log(r.Best.Rate) }

// noise returns the variance of log(rate) between the probes of some rows, and its degrees of freedom.
func noise(rows []*Row) (variance, freedom float64) {
	const assumed = 0.05 // counted as one more observation, since two probes may agree by chance
	variance, freedom = assumed*assumed, 1
	for _, row := range rows {
		if n := float64(row.Best.Probes); n > 1 {
			spread := math.Log(row.Best.High/row.Best.Rate) / stats.Critical(1-stats.Confidence, n-1) * math.Sqrt(n)
			variance, freedom = variance+(n-1)*spread*spread, freedom+n-1
		}
	}
	return variance / freedom, freedom
}

// Count returns the number of rows in a state.
func (t *Table) Count(state string) (n int) {
	for _, row := range t.Rows {
		if row.State == state {
			n++
		}
	}
	return n
}

// Err returns why the table is no success: a regression, or no answer at all.
func (t *Table) Err() error {
	switch {
	case len(t.Regressions) > 0:
		return fmt.Errorf("%d of %d cells have regressed", len(t.Regressions), t.Compared)
	case t.Count(Done) == 0:
		return errors.New("no cell has an answer")
	}
	return nil
}

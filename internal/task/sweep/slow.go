package sweep

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

const (
	// falseAlarms is the share of healthy nodes that chance may flag, over all their cells. It is far
	// below what would be bearable, since a search that ends a little short makes the tail heavier than a normal one.
	falseAlarms = 0.0005
	// betweenRuns is the least spread of log(rate) between healthy runs, which their probes do not show.
	betweenRuns = 0.02
	// From leastForSpread nodes on, their own spread is known.
	leastForSpread = 5
)

// A referenceGroup is the rows of one cell against which another is measured.
type referenceGroup struct {
	// logRates is sorted.
	logRates          []float64
	probes            float64
	variance, freedom float64
	// spread is that of log(rate) between the rows, or 0 if they are too few.
	spread float64
}

func referenceGroupOf(rows []*Row) referenceGroup {
	y := referenceGroup{logRates: sortedBy(rows, (*Row).logRate), probes: medianOf(rows, func(r *Row) float64 {
		return float64(r.Best.Probes)
	})}
	y.variance, y.freedom = noise(rows)
	if center := medianOf(rows, (*Row).logRate); len(rows) >= leastForSpread {
		const madToDeviation = 1.4826
		y.spread = madToDeviation * medianOf(rows, func(r *Row) float64 { return math.Abs(r.logRate() - center) })
	}
	return y
}

// margin returns by how much chance may put a row's log(rate) below the median of n others, with that risk.
func (y referenceGroup) margin(row *Row, n int, risk float64) float64 {
	own, other :=
		y.variance/float64(row.Best.Probes)+betweenRuns*betweenRuns, y.variance/y.probes+betweenRuns*betweenRuns
	byProbes := stats.Critical(2*risk, y.freedom) * math.Sqrt(own+other/float64(n))
	return max(byProbes, stats.Critical(2*risk, math.Inf(1))*y.spread)
}

// medianWithout leaves out one of the rows.
func (y referenceGroup) medianWithout(row *Row) float64 {
	skipped, _ := slices.BinarySearch(y.logRates, row.logRate())
	at := func(i int) float64 {
		if i >= skipped {
			i++
		}
		return y.logRates[i]
	}
	n := len(y.logRates) - 1
	return (at((n-1)/2) + at(n/2)) / 2
}

// flagSlow judges the rows of one of a kind's cells.
func flagSlow(rows []*Row, hardware host.Info, cells int) {
	if len(rows) < 2 {
		return
	}
	y := referenceGroupOf(rows)
	for _, row := range rows {
		behind := y.medianWithout(row) - row.logRate()
		row.OfKind, row.Slow =
			math.Exp(-behind), behind > 0 && behind > y.margin(row, len(rows)-1, falseAlarms/float64(cells))
	}
	healthy := normOf(slices.DeleteFunc(slices.Clone(rows), func(r *Row) bool { return r.Slow }), hardware)
	for _, row := range rows {
		if row.Slow {
			row.Cause = healthy.cause(row)
		}
	}
}

// A norm is what is usual among some rows.
type norm struct {
	hardware                    host.Info
	config                      probe.Config
	cache                       string
	rate, cores, taken, retries float64
}

func normOf(rows []*Row, hardware host.Info) norm {
	return norm{
		hardware: hardware, config: usualConfig(rows), cache: usual(rows, func(r *Row) string { return r.Cache }).Cache,
		rate:    medianOf(rows, func(r *Row) float64 { return r.Best.Rate }),
		cores:   medianOf(rows, func(r *Row) float64 { return r.Best.Cores }),
		taken:   medianOf(rows, func(r *Row) float64 { return r.taken }),
		retries: medianOf(rows, func(r *Row) float64 { return float64(r.Best.Traffic.Retries) }),
	}
}

// cause returns the likeliest reason for a row to fall short of the norm.
func (n norm) cause(row *Row) string {
	machine, best := row.machine, row.Best
	costlier := best.Cores / best.Rate / (n.cores / n.rate)
	switch {
	case machine.Cores < 0.9*n.hardware.Cores:
		return fmt.Sprintf("it has %g cores, and not %g; check its affinity, its quota and for cores that are offline",
			machine.Cores, n.hardware.Cores)
	case row.taken-n.taken > max(0.3, 0.05*machine.Cores):
		return fmt.Sprintf("other jobs kept %.1f cores busy; look for stray processes", row.taken)
	case float64(machine.MemoryBytes) < 0.9*float64(n.hardware.MemoryBytes):
		return fmt.Sprintf("it has %s of memory, and not %s; check its modules",
			humanize.IBytes(uint64(machine.MemoryBytes)), humanize.IBytes(uint64(n.hardware.MemoryBytes)))
	case n.cache == "warm" && row.Cache != n.cache && row.Cache != "":
		return "it read from storage where the others read from the page cache; measure all with --cold"
	case float64(best.Traffic.Retries) > 2*n.retries+2:
		return fmt.Sprintf("%d of its requests were retried; check its network link", best.Traffic.Retries)
	case best.Cores > 0 && n.cores > 0 && costlier > math.Sqrt(n.rate/best.Rate):
		return fmt.Sprintf("a sample takes %.0f%% more CPU time; check for thermal throttling, a power-saving "+
			"governor or slow memory", 100*(costlier-1))
	case best.Cores > 0 && best.Traffic.Requests > 0:
		return "its cores wait for the network; check its link"
	case best.Cores > 0 && best.WaitShare < 0.1:
		return "its step is slower, and the loader keeps up; check its accelerator"
	case best.Cores > 0 && best.Config.Int(probe.Workers) >= n.config.Int(probe.Workers):
		return "its cores wait for storage; check its disk or its mount"
	case !best.Config.Same(n.config):
		return fmt.Sprintf("its search ended at other settings than %s; sweep it again with a larger --budget, and "+
			"then check its storage", n.config)
	}
	return "the cause is not known, since no CPU time was measured"
}

package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// node has four probes that differ by 5%, around a rate that differs by 1.5% between nodes.
func node(random *rand.Rand, number int, speed float64) *Row {
	speed *= 1000 * math.Exp(0.015*random.NormFloat64())
	probes := make([]probe.Measurement, 4)
	for i := range probes {
		probes[i] = probe.Measurement{
			Rate: speed * math.Exp(0.05*random.NormFloat64()), WaitShare: 1, Usage: host.Usage{Cores: 8},
		}
	}
	best := probe.Summarize(probe.Config{probe.Workers: 8}, probes)
	return &Row{Node: fmt.Sprint("n", number), Cell: "c", State: Done, Best: &best, machine: host.Info{
		CPU: "x", Cores: 16, MemoryBytes: 64 << 30,
	}}
}

func cluster(random *rand.Rand, healthy int, speeds ...float64) *Table {
	table := &Table{}
	for i, speed := range append(speeds, slices.Repeat([]float64{1}, healthy)...) {
		table.Rows = append(table.Rows, node(random, i, speed))
	}
	return table
}

func TestASlowNodeIsFoundAndHealthyOnesAreLeftAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct {
		healthy int
		speed   float64
	}{{200, 0.8}, {8, 0.75}, {1, 0.6}} {
		const rounds = 100
		found, wronged := 0, 0
		for range rounds {
			table := cluster(random, c.healthy, c.speed)
			table.judge()
			for i, row := range table.Rows {
				if row.Slow && i == 0 {
					found++
				} else if row.Slow {
					wronged++
				}
			}
		}
		if found < 95 || wronged > rounds*c.healthy/200 {
			t.Errorf("%+v: found in %d of %d, and %d healthy ones flagged", c, found, rounds, wronged)
		}
	}
}

func TestTheCauseFollowsTheEvidence(t *testing.T) {
	for want, change := range map[string]func(*Row){
		"8 cores, and not 16":     func(r *Row) { r.machine.Cores = 8 },
		"32 GiB of memory":        func(r *Row) { r.machine.MemoryBytes /= 2 },
		"other jobs kept 6.0":     func(r *Row) { r.taken = 6 },
		"more CPU time":           func(*Row) {},
		"wait for storage":        func(r *Row) { r.Best.Cores /= 2 },
		"wait for the network":    func(r *Row) { r.Best.Cores, r.Best.Traffic.Requests = 4, 9 },
		"40 of its requests":      func(r *Row) { r.Best.Traffic.Retries = 40 },
		"check its accelerator":   func(r *Row) { r.Best.Cores, r.Best.WaitShare = 4, 0 },
		"ended at other settings": func(r *Row) { r.Best.Cores, r.Best.Config = 4, probe.Config{probe.Workers: 4} },
	} {
		table := cluster(rand.New(rand.NewPCG(1, 1)), 10, 0.5)
		change(table.Rows[0])
		if table.judge(); !strings.Contains(table.Rows[0].Cause, want) || len(table.Kinds) != 1 ||
			table.Kinds[0].Cells[0].Nodes != 10 {
			t.Errorf("%q lacks %q, or the kinds are wrong: %+v", table.Rows[0].Cause, want, table.Kinds)
		}
	}
}

func TestASlowerKindIsNoSickNode(t *testing.T) {
	table := cluster(rand.New(rand.NewPCG(1, 1)), 6, 0.5, 0.5)
	for _, row := range table.Rows[:2] {
		row.machine.CPU, row.Best.Config = "older", probe.Config{probe.Workers: 12}
	}
	table.judge()
	if len(table.Kinds) != 2 || table.Kinds[1].Cells[0].Config[probe.Workers] != 12 ||
		table.Kinds[0].Cells[0].Config[probe.Workers] != 8 || table.Rows[0].Slow {
		t.Errorf("%+v", table.Kinds)
	}
}

func TestARegressionIsConfirmedOnlyBeyondTheNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for _, nodes := range []int{1, 50} {
		alarms := map[float64]int{}
		for range 200 {
			for _, speed := range []float64{1, 0.7} {
				table := cluster(random, nodes-1, speed)
				if err := table.Against(cluster(random, nodes)); err != nil {
					t.Fatal(err)
				}
				if table.Err() != nil {
					alarms[speed]++
				}
			}
		}
		if alarms[1] > 5 || alarms[0.7] < 190 {
			t.Errorf("of 200 tables of %d nodes, by the speed of one: %v", nodes, alarms)
		}
	}
}

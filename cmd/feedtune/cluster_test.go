package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// simulatedNode tunes a loader that 16 cores bound, with noise of 6% between probes and 1.5% between nodes.
func simulatedNode(b *testing.B, dir string, number int, speed float64) string {
	name := fmt.Sprint("n", number)
	machine := host.Info{Hostname: name, CPU: "simulated", Cores: 16, MemoryBytes: 64 << 30}
	speed *= math.Exp(0.015 * rand.New(rand.NewPCG(uint64(number), 1)).NormFloat64())
	loader := &simulate.Loader{Start: 200 * time.Millisecond, Noise: 0.06, Jitter: 0.1,
		Load: func(c probe.Config, _ int) time.Duration {
			return time.Duration(float64(150*time.Millisecond) * math.Pow(max(1, float64(c.Int(probe.Workers))/16),
				1.1) / speed)
		}}
	space := studies.Space{
		{Name: probe.Workers, Values: probe.Values{1, 2, 4, 8, 12, 16, 24, 32, 64}},
		{Name: probe.Prefetch, Values: probe.Values{1, 2, 4}},
	}
	db, err := storage.Open(filepath.Join(dir, name+".db"))
	if err != nil {
		b.Fatal(err)
	}
	err = sweep.Enrol(db, "cell", sweep.Record{Sweep: "s", Label: "cell", Machine: machine, Created: time.Now()})
	_, tuneErr := tuner.Tune(b.Context(), loader, tuner.Options{Name: "cell", Storage: db, Budget: sweep.DefaultBudget,
		Definition: studies.Definition{Space: space, Host: machine, Seed: uint64(number)}})
	if err := errors.Join(err, tuneErr, sweep.Conclude(db, "cell", ""), db.Close()); err != nil {
		b.Fatal(err)
	}
	return db.Path()
}

// Of 1,000 nodes, each 200th is 20% slower.
func BenchmarkACluster(b *testing.B) {
	binary, dir := testenv.Binary(b), b.TempDir()
	files := make([]string, 1000)
	for i := range files {
		speed := 1.0
		if i%200 == 0 {
			speed = 0.8
		}
		files[i] = simulatedNode(b, dir, i, speed)
	}
	var peak int64
	mergeAndReport := func(files []string) (string, time.Duration) {
		all, began := filepath.Join(b.TempDir(), "all.db"), time.Now()
		for _, words := range [][]string{append([]string{"merge"}, files...), {"report", "--out", all + ".html"}} {
			cmd := exec.CommandContext(b.Context(), binary, append(words, "--db", all)...)
			if output, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, output)
			}
			peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		}
		return all, time.Since(began)
	}
	for b.Loop() {
		_, before := mergeAndReport(files[:100])
		_, large := mergeAndReport(files)
		_, after := mergeAndReport(files[100:200])
		var found, wronged, worst float64
		for first := 0; first < len(files); first += 200 {
			all, _ := mergeAndReport(files[first : first+200])
			table, err := session.TableOf(all)
			if err != nil {
				b.Fatal(err)
			}
			before := wronged
			for _, row := range table.Rows {
				if row.Slow && row.Node == fmt.Sprint("n", first) {
					found++
				} else if row.Slow {
					wronged++
				}
			}
			worst = max(worst, wronged-before)
		}
		b.ReportMetric(2*large.Seconds()/(before+after).Seconds(), "x-for-10x")
		b.ReportMetric(large.Seconds(), "s-for-1000")
		b.ReportMetric(float64(peak)/1000, "MB")
		b.ReportMetric(found, "found-of-5")
		b.ReportMetric(wronged, "wronged-of-995")
		b.ReportMetric(worst, "most-wronged-of-199")
	}
}

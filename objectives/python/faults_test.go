package python

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// These loaders sleep, so each has a rate that it cannot exceed. A busy machine
// can only lower it, which is why the lower bounds are loose.
func TestMeasurementsThatMislead(t *testing.T) {
	objective := open(t, Options{Target: "testdata/faults.py:make"})
	searching := probe.Plan{MinWindow: 250 * time.Millisecond, MaxWindow: time.Second, Precision: 0.05}
	reporting := probe.ReportPlan(3 * time.Second)
	atMost := func(t *testing.T, rate, ceiling float64) {
		t.Helper()
		if rate > 1.1*ceiling || rate < 0.6*ceiling {
			t.Errorf("the rate is %.1f, and the loader can do %.1f", rate, ceiling)
		}
	}

	t.Run("bursts of workers", func(t *testing.T) {
		atMost(t, measure(t, objective, probe.Config{"fault": "bursts", probe.Workers: 8}, searching).Rate, 80)
	})
	t.Run("a pile behind a slow first step", func(t *testing.T) {
		atMost(t,
			measure(t, objective, probe.Config{"fault": "compiling", probe.Workers: 4, probe.Prefetch: 8},
				searching).Rate, 40)
	})
	t.Run("queues that take the trainer's core while they fill", func(t *testing.T) {
		m := measure(t, objective, probe.Config{"fault": "contended", probe.Workers: 6, probe.Prefetch: 40}, reporting)
		early := 5 / (m.Batches[5].End - m.Batches[0].End).Seconds()
		if m.Rate < 2*early && len(m.Warnings) == 0 {
			t.Errorf("the rate is %.1f, without a warning, and it was %.1f while the queues filled", m.Rate, early)
		}
	})
	t.Run("a shuffle buffer", func(t *testing.T) {
		m := measure(t, objective, probe.Config{"fault": "shuffling", probe.BufferSize: 300}, reporting)
		atMost(t, m.Rate, 200)
		atMost(t, m.FillingRate, 100)
		if m.FirstBatchSeconds < 0.5 {
			t.Errorf("the first batch took %.2f s", m.FirstBatchSeconds)
		}
	})
	t.Run("stalls between shards", func(t *testing.T) {
		atMost(t, measure(t, objective, probe.Config{"fault": "stalling", probe.Workers: 2}, reporting).Rate, 250)
	})
	t.Run("an epoch shorter than the probe", func(t *testing.T) {
		config := probe.Config{"fault": "short_epochs", probe.Workers: 2, probe.PersistentWorkers: false}
		restarting := measure(t, objective, config, searching)
		config[probe.PersistentWorkers] = true
		persistent := measure(t, objective, config, searching)
		if restarting.Rate > 8/0.34 || persistent.Rate < 3*restarting.Rate {
			t.Errorf("%.1f with restarts and %.1f without", restarting.Rate, persistent.Rate)
		}
	})
	t.Run("a library that overrules", func(t *testing.T) {
		if m := measure(t, objective, probe.Config{"fault": "overruling", probe.Workers: 16},
			brief); m.Effective.Int(probe.Workers) != 2 {
			t.Errorf("the effective values are %v", m.Effective)
		}
	})
	t.Run("the page cache", func(t *testing.T) { testPageCache(t, objective, searching) })
	t.Run("another job", func(t *testing.T) {
		for range min(4, runtime.NumCPU()) {
			burner := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
			if err := burner.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = burner.Wait() })
		}
		if m := measure(t, objective, probe.Config{"fault": "bursts", probe.Workers: 2},
			searching); m.OtherCores < 0.5 || m.Cores > m.OtherCores {
			t.Errorf("the loader used %.2f cores and others %.2f", m.Cores, m.OtherCores)
		}
	})
}

func testPageCache(t *testing.T, objective *Objective, plan probe.Plan) {
	folder, err := os.MkdirTemp("/var/tmp", "feedtune-test-") // /tmp may be in memory
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(folder)
	data := make([]byte, 256<<10)
	for i := range 100 {
		_, _ = rand.Read(data)
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".bin")), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run := func(seed uint64) (cache string, order []string) {
		log := filepath.Join(t.TempDir(), "log")
		m, err := probe.Measure(t.Context(), objective,
			probe.Request{Config: probe.Config{"fault": "reading", "folder": folder, "log": log}, Seed: seed}, plan)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(log)
		return m.Cache(), strings.Fields(string(text))[:5]
	}
	before, firstOrder := run(2)
	if err := host.Evict(folder); err != nil {
		t.Fatal(err)
	}
	after, secondOrder := run(4)
	if before != "warm" || after != "cold" || slices.Equal(firstOrder, secondOrder) {
		t.Errorf("the cache was %q and then %q, and the files %v and then %v", before, after, firstOrder, secondOrder)
	}
}

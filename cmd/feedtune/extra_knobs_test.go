package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// A kindRun is a study of one kind of loader, and a bare run of its answer.
type kindRun struct {
	studies.Study
	rate float64
}

// runKind returns the rate of that many steps, and a digest of their batches.
func runKind(b *testing.B, kind string, workers, steps int, before ...string) (rate float64, digest string) {
	words := slices.Concat(before,
		[]string{testenv.Python(b), "testdata/scripts/kinds.py", kind, fmt.Sprint(workers), fmt.Sprint(steps)})
	output, err := exec.CommandContext(b.Context(), "env", words...).Output()
	if _, scanErr := fmt.Sscanf(string(output), "%s at %g", &digest, &rate); err != nil || scanErr != nil {
		b.Fatalf("%v: %v: %s", words, err, output)
	}
	return rate, digest
}

func tuneKind(b *testing.B, kind, flags string) (run kindRun, apply []string) {
	const longRun, batch = 16, 32
	study := []string{"--study", "s", "--db", filepath.Join(b.TempDir(), "db")}
	words := slices.Concat([]string{"tune", "--json"}, study, strings.Fields(flags),
		[]string{"--", testenv.Python(b), "testdata/scripts/kinds.py", kind, "2", "0"})
	output, err := exec.CommandContext(b.Context(), "feedtune", words...).Output()
	if err != nil || json.Unmarshal(output, &run.Study) != nil {
		b.Fatalf("%v: %v: %s", words, err, output)
	}
	apply = slices.Concat([]string{"feedtune", "run"}, study, []string{"--"})
	applied := run.Baseline
	if session.IsApplied(&run.Study) {
		applied = run.Best
	}
	run.rate, _ = runKind(b, kind, 2, int(longRun*applied.Rate/batch), apply...)
	b.Logf("%s in %.0f s: %.0f samples/s, and %.0f in a bare run, with %d MiB. %v", run.Best.Config, run.Seconds,
		run.Best.Rate, run.rate, run.Best.Resources.Memory.Used>>20, run.Suggestions)
	return run, apply
}

// The study of workers and prefetch alone may take as much memory as the answer with the knob does.
func BenchmarkExtraKnobs(b *testing.B) {
	for _, c := range [][3]string{
		{"remote", "2m", "--param fetch_threads=1..32"}, {"blas", "1m"}, {"tensors", "1m"},
		{"stragglers", "1m", "--param in_order=true,false"}, {"arrays", "1m"},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				with, _ := tuneKind(b, c[0], "--budget "+c[1]+" "+c[2])
				memory := 1.03 * float64(with.Best.Resources.Memory.Used) / (1 - studies.Headroom)
				without, _ := tuneKind(b, c[0],
					fmt.Sprintf("--budget %s --max-memory %.0f --param pack_tensors=false --param worker_threads=0 "+
						"--param reuse_memory=false", c[1], memory))
				b.ReportMetric(with.rate/without.rate, "with/without")
			}
		})
	}
}

func BenchmarkFewWorkersWithThreads(b *testing.B) {
	const steps = 384
	for b.Loop() {
		_, apply := tuneKind(b, "remote", "--workers 4 --prefetch 2 --param fetch_threads=32")
		threads, order := runKind(b, "remote", 2, steps, apply...)
		workers, plainOrder := runKind(b, "remote", 32, steps)
		if order != plainOrder {
			b.Fatal("the batches differ")
		}
		b.Logf("%.0f against %.0f samples/s", threads, workers)
		b.ReportMetric(threads/workers, "4-with-threads/32")
	}
}

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/storage"
)

// withStudies returns a database that holds one real study many times over.
func withStudies(b *testing.B, binary string, trials int) (path string, studies int) {
	path = filepath.Join(b.TempDir(), "db")
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	check(exec.CommandContext(b.Context(), binary, "tune", "--db", path, "--seed", "1", "--replay",
		testenv.Path("landscapes/photos.json")).Run())
	db, err := storage.Open(path)
	check(err)
	defer db.Close()
	attributes, err := db.GetStudySystemAttrs(1)
	check(err)
	model, err := db.GetAllTrials(1)
	check(err)
	for studies = 1; studies*len(model) < trials; studies++ {
		id, err := db.CreateNewStudy(fmt.Sprint("copy-", studies))
		check(err)
		for key, value := range attributes {
			check(db.SetStudySystemAttr(id, key, value))
		}
		for _, trial := range model {
			_, err := db.CloneTrial(id, trial)
			check(err)
		}
	}
	return path, studies
}

func BenchmarkTenTimesTheStoredTrials(b *testing.B) {
	binary := testenv.Binary(b)
	small, fewRows := withStudies(b, binary, 10_000)
	large, manyRows := withStudies(b, binary, 100_000)
	// ratio takes turns between the databases, and compares their median times.
	ratio := func(arguments ...string) float64 {
		const turns = 15
		times := map[string][]float64{}
		for range turns {
			for _, db := range []string{small, large} {
				began := time.Now()
				if output, err := exec.CommandContext(b.Context(), binary,
					append(arguments, "--db", db)...).CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, output)
				}
				times[db] = append(times[db], time.Since(began).Seconds())
			}
		}
		slices.Sort(times[small])
		slices.Sort(times[large])
		return times[large][turns/2] / times[small][turns/2]
	}
	for b.Loop() {
		b.ReportMetric(ratio("show"), "x-show")
		b.ReportMetric(ratio("list"), "x-list")
		b.ReportMetric(float64(manyRows)/float64(fewRows), "x-rows")
		b.ReportMetric(ratio("tune", "--seed", "2", "--budget", "5s", "--replay",
			testenv.Path("landscapes/photos.json")), "x-start")
	}
}

func BenchmarkAProbeOfAMillionBatches(b *testing.B) {
	binary, dir := testenv.Binary(b), b.TempDir()
	// By its own clock no time passes, so the probe goes on until it holds all the batches that it may.
	const program = `BEGIN { for (i = 1; i < 3e6; i++) printf "feedtune samples=1 time=%.9f\n", i * 1e-8 }`
	for b.Loop() {
		db := filepath.Join(dir, fmt.Sprint(time.Now().UnixNano()))
		cmd := exec.CommandContext(b.Context(), binary, "tune", "--db", db, "--lines", "--workers", "1", "--", "awk",
			program)
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		stored, err := storage.Open(db)
		if err != nil {
			b.Fatal(err)
		}
		batches, _ := stored.GetTrialBatches(1)
		_, _ = stored.Close(), os.Remove(db)
		b.ReportMetric(float64(len(batches)), "batches")
		b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, "peak-MB")
	}
}

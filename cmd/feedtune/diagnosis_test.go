package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func BenchmarkPlantedFaults(b *testing.B) {
	script, folder := testenv.Path("cmd/feedtune/testdata/scripts/planted.py"), b.TempDir()
	source, _ := os.ReadFile(script)
	run := func(words ...string) []byte {
		cmd := exec.CommandContext(b.Context(), words[0], words[1:]...)
		cmd.Dir, cmd.Env = folder, append(cmd.Environ(), "FEEDTUNE_DB="+filepath.Join(folder, "db"))
		output, err := cmd.Output()
		if err != nil {
			b.Fatalf("%v: %v", words, err)
		}
		return output
	}
	seconds := func(words ...string) float64 {
		value, _ := strconv.ParseFloat(strings.TrimSpace(string(run(words...))), 64)
		return value
	}
	faults := strings.Fields(
		"json gzip whole-file search listing deepcopy query request pixel-loop whole-array upscale")
	for b.Loop() {
		var first, near float64
		for i, fault := range faults {
			job := []string{testenv.Python(b), script, fault, "--workers", fmt.Sprint(2 * (i % 2)), "--samples", "1600"}
			run(slices.Concat([]string{"feedtune", "watch", "--"}, job)...)
			gain := seconds(job...) / seconds(append(job, "--fixed")...)
			var study studies.Study
			if err := json.Unmarshal(run("feedtune", "show", "--json"), &study); err != nil {
				b.Fatal(err)
			}
			found := append(study.Diagnosis.Lines, studies.CostlyLine{})[0]
			head, _, _ := strings.Cut(string(source), "  # "+fault+"\n")
			if found.Where == fmt.Sprint("planted.py:", 1+strings.Count(head, "\n")) {
				first++
			}
			if math.Abs(found.Gain/gain-1) <= 0.25 {
				near++
			}
			fmt.Printf("%s: %s %s, %.2fx predicted and %.2fx measured\n",
				fault, found.Where, found.Waste, found.Gain, gain)
		}
		b.ReportMetric(first, "first-of-11")
		b.ReportMetric(near, "within-25%")
	}
}

// The job sleeps, so that its time is steady to a small part of a percent. Without workers, all profiling delays it.
func BenchmarkWatching(b *testing.B) {
	const job = "--step 0.02 --load 0.04 --batches 750"
	for b.Loop() {
		watched := timeJob(b, job, "feedtune", "watch", "--db", filepath.Join(b.TempDir(), "db"), "--")
		b.ReportMetric(watched.seconds/timeJob(b, job).seconds, "watched/plain")
	}
}

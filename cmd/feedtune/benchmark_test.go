package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

const benchLoaders = "testdata/benchmark.py"

// feedtune runs the command with --json, and returns its peak resident bytes.
func feedtune(b *testing.B, result any, arguments ...string) (peak uint64) {
	var output bytes.Buffer
	cmd := exec.CommandContext(b.Context(), "feedtune",
		append(arguments, "--json", "--python", testenv.Python(b), "--db", filepath.Join(b.TempDir(), "db"))...)
	cmd.Stdout = &output
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	process, _ := procfs.NewProc(cmd.Process.Pid)
	for status, _ := process.NewStatus(); status.VmHWM > 0; status, _ = process.NewStatus() {
		peak = status.VmHWM
		time.Sleep(200 * time.Millisecond)
	}
	if err := cmd.Wait(); err != nil || json.Unmarshal(output.Bytes(), result) != nil {
		b.Fatalf("%v: %s", err, output.Bytes())
	}
	return peak
}

// bareRate runs a factory in a plain Python loop.
func bareRate(b *testing.B, factory string, workers int, seconds float64) float64 {
	cmd := exec.CommandContext(b.Context(), testenv.Python(b), benchLoaders, factory, strconv.Itoa(workers),
		fmt.Sprint(seconds))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	var rate float64
	if err != nil || json.Unmarshal(output, &rate) != nil {
		b.Fatalf("%v: %s", err, output)
	}
	return rate
}

func BenchmarkObservingAFastLoader(b *testing.B) {
	var observed, bare float64
	for b.Loop() {
		for range 5 {
			var summary probe.Summary
			feedtune(b, &summary, "probe", benchLoaders+":fast")
			observed, bare = observed+summary.Rate, bare+bareRate(b, "fast", 0, 4.5)
		}
	}
	b.ReportMetric(bare/float64(5*b.N)/32, "batches/s")
	b.ReportMetric(100*(1-observed/bare), "%cost")
}

func BenchmarkBetweenTrials(b *testing.B) {
	for b.Loop() {
		var study studies.Study
		peak := feedtune(b, &study, "tune", testenv.Path("examples/images.py")+":make_loader")
		probing := 0.0
		for _, trial := range study.Trials[1:] {
			probing += trial.Seconds
		}
		b.ReportMetric(100*((study.Seconds-study.Trials[0].EndSeconds-study.SameTraining.Seconds)/probing-1),
			"%of-probe")
		b.ReportMetric(100*study.SameTraining.Seconds/tuner.DefaultBudget.Seconds(), "%checking")
		b.ReportMetric(float64(peak)/1e6, "peak-MB")
		b.ReportMetric(study.Best.Rate/study.Baseline.Rate, "x-gain")
		b.ReportMetric(study.Seconds, "s/study")
	}
}

func BenchmarkReportedRateAgainstALongRun(b *testing.B) {
	for _, factory := range []string{"cpu_bound", "latency_bound", "bursty"} {
		b.Run(factory, func(b *testing.B) {
			for b.Loop() {
				var study studies.Study
				feedtune(b, &study, "tune", benchLoaders+":"+factory, "--workers", "0,2,8")
				measured := 0.0
				for _, trial := range study.Trials {
					if trial.Phase == studies.PhaseConfirm && trial.Config.Equal(study.Best.Config) {
						measured += trial.WindowSeconds
					}
				}
				long := bareRate(b, factory, study.Best.Config.Int(probe.Workers), 10*measured)
				b.ReportMetric(100*math.Abs(study.Best.Rate/long-1), "%error")
				b.ReportMetric(100*(study.Best.High-study.Best.Low)/2/study.Best.Rate, "%interval")
				b.ReportMetric(10*measured, "s/long-run")
			}
		})
	}
}

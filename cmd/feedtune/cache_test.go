package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

type repeatsResult struct {
	Loop    float64
	Weights string
}

// repeatsOn writes a job's files, and returns a function that runs the job after those words.
func repeatsOn(b *testing.B, kind, samples string) func(flags string, before ...string) repeatsResult {
	job := []string{testenv.Python(b), "testdata/scripts/repeats.py", kind, b.TempDir(), "--samples", samples}
	run := func(flags string, before ...string) (result repeatsResult) {
		words := slices.Concat(before, job, strings.Fields(flags))
		output, err := exec.CommandContext(b.Context(), "env", words...).Output()
		if err != nil || len(output) > 0 && json.Unmarshal(output, &result) != nil {
			b.Fatalf("%v: %v: %s", words, err, output)
		}
		return result
	}
	run("--make")
	return run
}

func exactlyLive(b *testing.B, flags ...string) []string {
	words := []string{"feedtune", "run", "--live", "--exact", "--db", filepath.Join(b.TempDir(), "db")}
	return slices.Concat(words, flags, []string{"--"})
}

func BenchmarkCache(b *testing.B) {
	for _, c := range [][2]string{{"photos", "384"}, {"volumes", "192"}, {"audio", "768"}, {"monai", "128"}} {
		b.Run(c[0], func(b *testing.B) {
			run := repeatsOn(b, c[0], c[1])
			for b.Loop() {
				plain, byHand, live := run(""), run("--by-hand"), run("", exactlyLive(b)...)
				if live.Weights != plain.Weights {
					b.Error("the weights differ from the plain job's")
				}
				b.Logf("plain %.1f s, by hand %.1f s, live %.1f s", plain.Loop, byHand.Loop, live.Loop)
				b.ReportMetric(live.Loop/byHand.Loop, "live/by-hand")
			}
		})
	}
}

// Each job runs in the order plain, live, live, plain.
func BenchmarkCacheWithoutGain(b *testing.B) {
	run := repeatsOn(b, "audio", "3072")
	for name, flags := range map[string]string{
		"fed": "--samples 256 --step 0.08 --epochs 6", "one epoch": "--epochs 1",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				plain, live := run(flags).Loop, run(flags, exactlyLive(b)...).Loop
				live, plain = live+run(flags, exactlyLive(b)...).Loop, plain+run(flags).Loop
				b.ReportMetric(live/plain, "live/plain")
			}
		})
	}
}

func BenchmarkTenTimesTheEntries(b *testing.B) {
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), testenv.Python(b), "-B", "-m", "tests.cache_scaling")
		cmd.Dir = "../../python"
		output, err := cmd.CombinedOutput()
		if b.Logf("%s", output); err != nil {
			b.Fatal(err)
		}
	}
}

// The volumes have 3.4 MiB each. No other knob is free, so the saving is the cache's.
func BenchmarkHalfACache(b *testing.B) {
	run := repeatsOn(b, "volumes", "128")
	for b.Loop() {
		within := func(size string) float64 {
			return run("",
				exactlyLive(b, "--workers", "2", "--param", "reuse_memory=false", "--cache-size", size)...).Loop
		}
		none, half, whole := within("0"), within("216MiB"), within("1GiB")
		b.Logf("%.1f s, %.1f s and %.1f s", none, half, whole)
		b.ReportMetric((none-half)/(none-whole), "share-of-saving")
	}
}

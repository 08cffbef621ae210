package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// A slowRun has the seconds of each epoch, and the most memory of the job with its helpers.
type slowRun struct {
	Epochs []float64
	digest string
	bytes  float64
}

// slowPhotos returns a function that runs the job after those words, on files of that latency or on local ones.
func slowPhotos(b *testing.B, samples string) func(latency, flags string, before ...string) slowRun {
	source, mount := b.TempDir(), b.TempDir()
	run := func(latency, flags string, before ...string) (result slowRun) {
		folder, mark := source, "FEEDTUNE_TEST_JOB="+b.TempDir()
		if before = append([]string{"env", mark}, before...); latency != "" {
			folder, before = mount, append([]string{"unshare", "-Urm", "slowfs", source, mount, latency}, before...)
		}
		words := slices.Concat(before, []string{testenv.Python(b), "testdata/scripts/slow_files.py", "photos", folder},
			strings.Fields("--batch 32 --workers 4 --samples "+samples+" "+flags))
		var output, said bytes.Buffer
		cmd := exec.CommandContext(b.Context(), words[0], words[1:]...)
		cmd.Stdout, cmd.Stderr = &output, &said
		done := make(chan error)
		go func() { done <- cmd.Run() }()
		for {
			select {
			case <-time.After(2 * time.Second):
				if strings.Contains(b.Name(), "memory") { // measuring it takes time
					result.bytes = max(result.bytes, memoryOf(mark))
				}
			case err := <-done:
				if err != nil {
					b.Fatalf("%v: %v: %s", words, err, &said)
				}
				_ = json.Unmarshal(regexp.MustCompile(`{"epochs.*`).Find(said.Bytes()), &result) // --make has none
				result.digest = output.String()
				return result
			}
		}
	}
	run("", "--make")
	return run
}

// memoryOf sums the proportional sets of the processes with a variable.
func memoryOf(variable string) (total float64) {
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if variables, _ := process.Environ(); slices.Contains(variables, variable) {
			use, _ := process.ProcSMapsRollup()
			total += float64(use.Pss)
		}
	}
	return total
}

func BenchmarkReadAhead(b *testing.B) {
	const latency = "30ms"
	run := slowPhotos(b, "8192") // 992 MiB
	compare := func(name string, ratio func(b *testing.B) (reference, live slowRun, figure float64)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				reference, live, figure := ratio(b)
				if b.Logf("%v s against %v s", live.Epochs, reference.Epochs); live.digest != reference.digest {
					b.Error("the samples differ")
				}
				b.ReportMetric(figure, "ratio")
			}
		})
	}
	compare("first and later epochs", func(b *testing.B) (slowRun, slowRun, float64) {
		copied, live := run(latency, "--by-hand"), run(latency, "", exactlyLive(b)...)
		b.ReportMetric(live.Epochs[1]/copied.Epochs[1], "later-ratio")
		return copied, live, live.Epochs[0] / copied.Epochs[0]
	})
	compare("five times the cache", func(b *testing.B) (slowRun, slowRun, float64) {
		local, live := run("", ""), run(latency, "", exactlyLive(b, "--cache-size", "198MiB")...)
		return local, live, local.Epochs[1] / live.Epochs[1]
	})
	compare("local files", func(b *testing.B) (slowRun, slowRun, float64) {
		plain, live := run("", ""), run("", "", exactlyLive(b)...)
		return plain, live, (live.Epochs[0] + live.Epochs[1]) / (plain.Epochs[0] + plain.Epochs[1])
	})
	b.Run("memory", func(b *testing.B) {
		run := slowPhotos(b, "8192")
		for b.Loop() {
			own, many := run("", "--epochs 1"), run(latency, "--epochs 1 --workers 32")
			live := run(latency, "--epochs 1", exactlyLive(b, "--cache-dir", os.TempDir())...)
			b.Logf("%v s and %.0f MB more, against %v s and %.0f MB with 32 workers",
				live.Epochs, (live.bytes-own.bytes)/1e6, many.Epochs, (many.bytes-own.bytes)/1e6)
			b.ReportMetric((live.bytes-own.bytes)/(many.bytes-own.bytes), "ratio")
		}
	})
}

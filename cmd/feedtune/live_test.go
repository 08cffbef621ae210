package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

type liveResult struct {
	seconds     float64
	LongestWait float64 `json:"longest_wait"`
	// TunerKiB is its peak memory.
	TunerKiB float64 `json:"tuner_kib"`
}

// timeJob counts the start of Python too.
func timeJob(b *testing.B, job string, before ...string) (result liveResult) {
	words := slices.Concat(before, []string{testenv.Python(b), "testdata/scripts/live.py"}, strings.Fields(job))
	began := time.Now()
	output, err := exec.CommandContext(b.Context(), "env", words...).Output()
	if err != nil || json.Unmarshal(output, &result) != nil {
		b.Fatalf("%v: %v: %s", words, err, output)
	}
	result.seconds = time.Since(began).Seconds()
	return result
}

func timeLive(b *testing.B, job, database string) (liveResult, studies.Study) {
	result := timeJob(b, job, "feedtune", "run", "--live", "--db", database, "--")
	var study studies.Study
	output, err := exec.CommandContext(b.Context(), "feedtune", "show", "--json", "--db", database).Output()
	if err != nil || json.Unmarshal(output, &study) != nil {
		b.Fatalf("%v: %s", err, output)
	}
	return result, study
}

func BenchmarkLive(b *testing.B) {
	for _, c := range []struct {
		name, job string
		own       int
		grid      []int
		// Jobs that only sleep may overlap, once each has started, unless a percent matters.
		overlap bool
	}{
		{"starved", "--step 0.1 --load 0.4 --batches 880", 0, []int{4, 6, 12}, true},
		{"slowing", "--step 0.1 --load 0.2 --slower 8 --batches 880", 3, []int{16, 24, 32}, true},
		{"fed", "--step 0.1 --load 0.1 --batches 880", 2, []int{2}, false},
		{"cpu", "--step 0.002 --load 0.04 --computes --batches 4000", 0, []int{2, 3, 4}, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				times, best := make(chan float64), math.Inf(1)
				for i, workers := range c.grid {
					job := fmt.Sprint(c.job, " --workers ", workers)
					if !c.overlap {
						best = min(best, timeJob(b, job).seconds)
						continue
					}
					timer := time.AfterFunc(time.Duration(i+1)*8*time.Second, func() {
						times <- timeJob(b, job).seconds
					})
					defer timer.Stop()
				}
				result, study := timeLive(b, fmt.Sprint(c.job, " --workers ", c.own), filepath.Join(b.TempDir(), "db"))
				for range c.grid {
					if c.overlap {
						best = min(best, <-times)
					}
				}
				b.Logf("%.1f s against %.1f s: %v", result.seconds, best, study.Live.Changes)
				b.ReportMetric(result.seconds/best, "live/best")
				settings := slices.CompactFunc(study.Live.Timeline, func(a, b studies.Moment) bool {
					return a.Config.Same(b.Config)
				})
				b.ReportMetric(float64(len(settings)-1), "changes-tried")
			}
		})
	}
}

// A batch with a side effect is loaded in the job's own way.
func BenchmarkLiveSideEffects(b *testing.B) {
	const job = "--step 0.02 --load 0.08 --batches 600"
	plain := timeJob(b, job).seconds
	gain := func(b *testing.B, flags string) float64 {
		result, _ := timeLive(b, job+flags, filepath.Join(b.TempDir(), "db"))
		b.Logf("%.1f s against %.1f s", result.seconds, plain)
		return plain/result.seconds - 1
	}
	whole := gain(b, "")
	for _, effect := range []string{"log", "count"} {
		b.Run(effect, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(gain(b, " --period 25 --effect "+effect)/whole, "share-of-gain")
			}
		})
	}
}

func BenchmarkLiveWithoutGain(b *testing.B) {
	const million = " --step 0.02 --paths 1000000"
	for _, c := range []struct{ name, job string }{
		{"fed", "--load 0.02 --workers 2 --batches 2500" + million},
		{"quick", "--load 0 --batches 2500" + million},
		{"counting", "--load 0.02 --effect count --batches 1400" + million},
		{"logging", "--load 0.02 --effect log --batches 1400" + million},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				plain := timeJob(b, c.job)
				result, study := timeLive(b, c.job, filepath.Join(b.TempDir(), "db"))
				b.Logf("%.1f s against %.1f s: %v", result.seconds, plain.seconds, study.Live.Changes)
				b.ReportMetric(result.seconds/plain.seconds, "live/plain")
			}
		})
	}
}

// Without workers every batch takes the same time, so any longer wait comes from a change.
func BenchmarkLiveChange(b *testing.B) {
	const job = "--step 0.01 --load 0.3 --batches "
	for b.Loop() {
		plain := timeJob(b, job+"20")
		result, study := timeLive(b, job+"2500", filepath.Join(b.TempDir(), "db"))
		b.Log(study.Live.Changes)
		b.ReportMetric(result.LongestWait-plain.LongestWait, "more-wait-s")
	}
}

func BenchmarkLiveGrowth(b *testing.B) {
	measure := func(batches int) (memory, rows float64) {
		database := filepath.Join(b.TempDir(), "db")
		result, _ := timeLive(b, fmt.Sprint("--step 0.005 --load 0.02 --batches ", batches), database)
		db, err := sql.Open("sqlite3", database)
		if err == nil {
			err = errors.Join(db.QueryRowContext(b.Context(),
				"SELECT (SELECT count(*) FROM trials) + (SELECT count(*) FROM study_attrs)").Scan(&rows), db.Close())
		}
		if err != nil {
			b.Fatal(err)
		}
		return result.TunerKiB, rows
	}
	for b.Loop() {
		memory, rows := measure(4000)
		longMemory, longRows := measure(40_000)
		b.Logf("%.0f KiB, %.0f rows", longMemory, longRows)
		b.ReportMetric(longMemory/memory, "memory-long/short")
		b.ReportMetric(longRows/rows, "rows-long/short")
	}
}

// timePasses returns the seconds of the job's loop.
func timePasses(b *testing.B, flags string, before ...string) float64 {
	words := slices.Concat(before, []string{testenv.Python(b), "testdata/scripts/passes.py"}, strings.Fields(flags))
	var result struct{ Loop float64 }
	output, err := exec.CommandContext(b.Context(), "env", words...).Output()
	if err != nil || json.Unmarshal(output, &result) != nil {
		b.Fatalf("%v: %v: %s", words, err, output)
	}
	return result.Loop
}

func BenchmarkShortPassesLive(b *testing.B) {
	for _, c := range []struct{ name, job, byHand string }{
		{"few", "--passes 300", "--workers 8 --persistent"},
		{"few-with-workers", "--passes 300 --workers 2", "--workers 8 --persistent"},
		{"cut", "--batches 500 --limit 10 --passes 240", "--workers 5 --persistent"},
		{"tiny", "--batches 2 --load 0.001 --passes 1600 --workers 2", "--workers 0"},
		{"zip", "--loaders 2 --batches 200 --passes 15", "--workers 5 --persistent"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				byHand := timePasses(b, c.job+" "+c.byHand)
				// The cache would spare the sleeps that the settings are there to overlap.
				live := timePasses(b, c.job, "feedtune", "run", "--live", "--cache-size", "0",
					"--db", filepath.Join(b.TempDir(), "db"), "--")
				b.Logf("%.1f s against %.1f s", live, byHand)
				b.ReportMetric(live/byHand, "live/by-hand")
			}
		})
	}
}

// The tuner starts with the first batch, so a change's time counts from there.
func BenchmarkFirstChangeLive(b *testing.B) {
	for _, job := range []string{
		"--load 0.05 --step 0.01", "--load 0.3 --step 0.05", "--load 0.9 --step 0.1",
		"--load 0.5 --step 0.05 --workers 2",
	} {
		b.Run(job, func(b *testing.B) {
			for b.Loop() {
				_, study := timeLive(b, job+" --batches 150", filepath.Join(b.TempDir(), "db"))
				if len(study.Live.Changes) == 0 {
					b.Fatal("nothing was changed")
				}
				b.ReportMetric(study.Live.Changes[0].Seconds, "s")
			}
		})
	}
}

// Each script would gain 2x or more, and ends by itself after 5 to 30 s.
func BenchmarkScriptsThatEnd(b *testing.B) {
	const jobs, budget = 20, 30
	for b.Loop() {
		var confirmed, longest float64
		for seed := range uint64(jobs) {
			random := rand.New(rand.NewPCG(seed, 1))
			load, seconds := 0.04*math.Pow(12, random.Float64()), 5+25*random.Float64()
			step, passes := load/(2+18*random.Float64()), 1+random.IntN(4)
			flags := fmt.Sprint("--load ", load, " --step ", step, " --passes ", passes, " --batches ",
				int(seconds/(load+step))/passes+1)
			words := slices.Concat([]string{"tune", "--json", "--budget", fmt.Sprint(budget, "s"), "--db",
				filepath.Join(b.TempDir(), "db"), "--",
				testenv.Python(b), "testdata/scripts/passes.py"}, strings.Fields(flags))
			var study studies.Study
			output, err := exec.CommandContext(b.Context(), "feedtune", words...).Output()
			if err != nil || json.Unmarshal(output, &study) != nil {
				b.Fatalf("%s: %v", flags, err)
			}
			// Its first trial begins once the script has taken a few steps.
			first := study.Trials[0]
			took := study.Seconds - (first.EndSeconds - first.Seconds) + target.ScriptOf(study.Settings).TrainedSeconds
			if longest = max(longest, took); study.GainConfirmed && study.Finished && !study.IsWithheld() {
				confirmed++
			}
			fmt.Printf("%s: %s, gain %+v, after %.1f s\n", flags, study.Best.Config, study.Gain, took)
		}
		b.ReportMetric(confirmed, "confirmed-of-20")
		b.ReportMetric(longest/budget, "longest/budget")
	}
}

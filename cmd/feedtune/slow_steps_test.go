package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
)

// A slowJob's worker takes load steps for a batch.
type slowJob struct {
	step, load float64
	workers    int

	study   studies.Study
	longRun float64
}

func (j *slowJob) measure(b *testing.B, turns <-chan time.Time) error {
	database := filepath.Join(b.TempDir(), "db")
	run := func(into any, command string, steps int, flags ...string) error {
		<-turns
		job := strings.Fields(fmt.Sprint("testdata/scripts/slow_step.py ", j.step, j.step*j.load, j.workers, steps))
		words := slices.Concat([]string{command, "--study", "s", "--db", database}, flags,
			[]string{"--", testenv.Python(b)}, job)
		output, err := exec.CommandContext(b.Context(), "feedtune", words...).Output()
		if err != nil {
			return fmt.Errorf("%v: %w", words, err)
		}
		return json.Unmarshal(output, into)
	}
	if err := run(&j.study, "tune", 0, "--json"); err != nil {
		return err
	}
	return run(&j.longRun, "run", 4*max(8, j.study.Best.Config.Int(probe.Workers)))
}

// The jobs only sleep, so five of them run at once. They start in turn, since importing PyTorch takes a core.
func BenchmarkSlowSteps(b *testing.B) {
	for b.Loop() {
		var jobs []*slowJob
		for _, step := range []float64{0.3, 1, 2} {
			for _, starved := range [][2]float64{{2, 0}, {3.5, 0}, {5, 0}, {2.5, 1}, {5, 1}, {2, 2}, {4, 2}} {
				times, workers := starved[0], starved[1]
				jobs = append(jobs, &slowJob{step: step, load: max(times*workers, times-1), workers: int(workers)})
			}
		}
		var group errgroup.Group
		group.SetLimit(5)
		turns := time.Tick(10 * time.Second)
		for _, j := range jobs {
			group.Go(func() error { return j.measure(b, turns) })
		}
		if err := group.Wait(); err != nil {
			b.Fatal(err)
		}
		var confirmed, quick, longest, widest, worst, extra float64
		for _, j := range jobs {
			s := j.study
			b.Logf("step %g, load %g, own %d: %s in %.0f s (%.0f s from the first probe), %.3g samples/s (%.3g to "+
				"%.3g) and %.3g in a long run",
				j.step, j.load, j.workers, s.Best.Config, s.Seconds, fromFirstProbe(s), s.Best.Rate, s.Best.Low,
				s.Best.High, j.longRun)
			if s.GainConfirmed {
				confirmed, widest = confirmed+1, max(widest, s.Best.High/s.Best.Low, s.Gain.High/s.Gain.Low)
			}
			if s.Seconds <= 90 {
				quick++
			}
			longest, worst = max(longest, s.Seconds), max(worst, math.Abs(s.Best.Rate/j.longRun-1))
			extra = max(extra, float64(s.Best.Config.Int(probe.Workers))-math.Ceil(j.load))
		}
		for unit, value := range map[string]float64{
			"confirmed-of-21": confirmed, "within-90s-of-21": quick, "longest-s": longest, "widest": widest,
			"worst-%error": 100 * worst, "most-extra-workers": extra,
		} {
			b.ReportMetric(value, unit)
		}
	}
}

func fromFirstProbe(s studies.Study) float64 {
	return s.Seconds - s.Trials[0].EndSeconds + s.Trials[0].Seconds
}

func BenchmarkAStudyEndsWhenItIsSure(b *testing.B) {
	for name, job := range map[string]string{
		"fed": "1 0.5 8 0", "fed-on-a-fast-step": "0.02 0.02 4 0", "fast-step": "0.02 0.32 0 0",
		"bound-by-the-cpu": "0.005 -0.03 0 0",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var study studies.Study
				command := append([]string{
					"tune", "--json", "--db", filepath.Join(b.TempDir(), "db"), "--", testenv.Python(b),
					"testdata/scripts/slow_step.py",
				}, strings.Fields(job)...)
				output, err := exec.CommandContext(b.Context(), "feedtune", command...).Output()
				if err != nil || json.Unmarshal(output, &study) != nil {
					b.Fatalf("%v: %s", err, output)
				}
				b.ReportMetric(study.Seconds, "s/study")
				b.ReportMetric(fromFirstProbe(study), "s/from-first-probe")
				b.ReportMetric(float64(study.Best.Config.Int(probe.Workers)), "workers")
			}
		})
	}
}

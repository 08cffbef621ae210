package probe_test

import (
	"math"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
)

func TestAWindowHoldsWholeOptimizerSteps(t *testing.T) {
	for _, every := range []int{3, 16, 50} {
		for _, workers := range []int{1, 3, 7, 12} {
			loader := &simulate.Loader{Load: simulate.PerSample(time.Microsecond),
				About: probe.Loader{StepBatches: every}, Step: func(batch int) time.Duration {
					if (batch+2)%every == 0 {
						return 650 * time.Millisecond
					}
					return 10 * time.Millisecond
				}}
			plan := probe.Plan{MinWindow: 200 * time.Millisecond, MaxWindow: 400 * time.Millisecond, Precision: 0.08}
			m, err := probe.Measure(t.Context(), loader,
				probe.Request{Config: probe.Config{probe.Workers: workers, probe.BatchSize: 8}}, plan)
			if want := 8 / (0.01 + 0.64/float64(every)); err != nil || math.Abs(m.Rate/want-1) > 0.01 {
				t.Errorf("%d batches a step and %d workers gave %.1f samples/s and %v, and not %.1f", every, workers,
					m.Rate, err, want)
			}
		}
	}
}

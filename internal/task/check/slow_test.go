//go:build slow

package check

import (
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const testedSeeds = 60

func TestADataLoaderThatForksWithALockHeldIsToldToSpawn(t *testing.T) {
	subject, began := openWatched(t, "testdata/locked.py:make"), time.Now()
	options := Options{
		Config: probe.Config{"start": "fork"}, Budget: 24 * time.Second, Patience: 10 * time.Minute,
		Say: func(string) {},
	}
	_, err := Run(t.Context(), subject, options)
	if err == nil || time.Since(began) > options.Budget || !strings.Contains(err.Error(), "__getitem__") ||
		!strings.Contains(err.Error(), `multiprocessing_context="spawn"`) {
		t.Fatalf("after %s: %v", time.Since(began), err)
	}
	options.Config["start"] = "spawn"
	if report, err := Run(t.Context(), subject, options); err != nil || !report.Complete || report.Faults() != nil {
		t.Errorf("with the remedy: %+v, %v", report, err)
	}
}

func TestAHangWithoutWorkersTooIsNotBlamedOnTheFork(t *testing.T) {
	expectHang(t, "stuck", "after 8 samples", "in batches", "hangs without workers too")
}

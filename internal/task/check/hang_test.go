package check

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
)

func openWatched(t *testing.T, target string) Subject {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows whether a process works")
	}
	factory, err := python.Open(t.Context(),
		python.Options{Target: target, Interpreter: testenv.Python(t), Counting: python.Counting{SamplesPerBatch: 4}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(factory.Close)
	return Python{factory}
}

func expectHang(t *testing.T, trouble string, wanted ...string) {
	subject, began := openWatched(t, "testdata/hanging.py:make"), time.Now()
	_, err := Run(t.Context(), subject, Options{
		Config: probe.Config{"trouble": trouble, probe.Workers: 1}, Budget: 2 * time.Second, Patience: time.Minute,
		LeastStall: 500 * time.Millisecond, Say: func(string) {},
	})
	if err == nil || time.Since(began) > 20*time.Second ||
		strings.Contains(err.Error(), "spawn") != (trouble == "lock") {
		t.Fatalf("after %s: %v", time.Since(began), err)
	}
	for _, text := range wanted {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is missing from: %v", text, err)
		}
	}
}

func TestAHangInAForkedWorkerEndsSoonAndNamesTheFork(t *testing.T) {
	t.Parallel()
	expectHang(t, "lock", "before its first batch", "wait_for_lock", "the fork", "(here refresher)",
		`multiprocessing_context="spawn"`)
}

func TestASlowLoaderIsNoHang(t *testing.T) {
	t.Parallel()
	for _, trouble := range []string{"busy", "trickle", "slow_factory"} {
		t.Run(trouble, func(t *testing.T) {
			t.Parallel()
			const patience = 400 * time.Millisecond // each takes twice that
			passes, err := openWatched(t, "testdata/hanging.py:make").Read(t.Context(), Order{
				Config: probe.Config{"trouble": trouble, probe.Workers: 1}, Limit: time.Minute, Idle: patience,
				Locked: patience,
			})
			if err != nil || !passes[0].Complete || passes[0].Samples != 32 {
				t.Errorf("%+v, %v", passes, err)
			}
		})
	}
}

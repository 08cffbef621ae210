package python

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// The shared_memory failure needs a container, and is in the command's tests.
func TestEveryFailureGetsItsCodeAndItsRemedy(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("RateLimit", `"api";r=0;t=7`)
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	objective := open(t, Options{Target: "testdata/failures.py:make"})
	plan := probe.Plan{
		MinWindow: time.Minute, MaxWindow: time.Minute, IdleStartPatience: time.Second, IdlePatience: time.Second,
		MaxMemory: 1 << 30,
	}
	for _, c := range []struct{ trouble, code, text string }{
		{"hoarding", probe.OutOfMemory, "over the limit of 1.0 GiB"},
		{"killed", probe.OutOfMemory, "Use fewer workers"},
		{"many_tensors", probe.OpenFiles, "ulimit -n"},
		{"cuda_in_fork", probe.WorkerStart, "Keep it on the CPU"},
		{"unpicklable", probe.WorkerStart, "Replace lambdas"},
		{"deadlock", probe.Timeout, `failures.py", line`},
		{"late_deadlock", probe.Timeout, "in slowly"},
		{"patient_client", probe.RateLimited, "larger reads"},
		{"raising", probe.Crashed, "{}[index]"},
	} {
		config := probe.Config{"trouble": c.trouble, probe.Workers: 1}
		if c.code == probe.RateLimited {
			config["url"] = server.URL
		}
		_, err := probe.Measure(t.Context(), objective, probe.Request{Config: config}, plan)
		failure, _ := errors.AsType[*probe.Failure](err)
		if failure == nil || failure.Code != c.code || !strings.Contains(err.Error(), c.text) ||
			(failure.RetryAfter == 7*time.Second) != (c.code == probe.RateLimited) {
			t.Errorf("%s gave %#v", c.trouble, err)
		}
	}
}

func TestWhatOnlySeemsToFail(t *testing.T) {
	objective := open(t, Options{Target: "testdata/failures.py:make"})
	plan := brief
	plan.IdleStartPatience, plan.IdlePatience = time.Second, time.Second
	for _, trouble := range []string{"slow_import", "filling"} {
		if m := measure(t, objective, probe.Config{"trouble": trouble, probe.Workers: 1},
			plan); m.FirstBatchSeconds < 2 {
			t.Errorf("%s: the first batch took only %.1f s", trouble, m.FirstBatchSeconds)
		}
	}
	for _, how := range []string{"hang", "abort"} {
		if m := measure(t, objective, probe.Config{"trouble": "bad_ending", "how": how}, plan); m.Rate == 0 ||
			objective.client.Running() {
			t.Errorf("%s at the end: the rate is %v, and the process was kept: %v", how, m.Rate,
				objective.client.Running())
		}
	}
}

func TestMemoryIsThatOfFullQueues(t *testing.T) {
	// The queues must outweigh PyTorch's libraries, of which another test's process can take a share at any time.
	const batch, deepPrefetch = 4 << 20, 96
	const queued = 2 * deepPrefetch
	objective := open(t, Options{Target: "testdata/failures.py:make"})
	weigh := func(trouble string, prefetch int, fill bool) probe.Measurement {
		plan := probe.Plan{MinWindow: 100 * time.Millisecond, MaxWindow: 5 * time.Second, Precision: 1, Fill: fill}
		return measure(t, objective, probe.Config{"trouble": trouble, probe.Workers: 2, probe.Prefetch: prefetch}, plan)
	}
	shallow := weigh("tensors", 1, false).Resources
	for name, m := range map[string]probe.Measurement{
		"worked out": weigh("tensors", deepPrefetch, false), "filled": weigh("tensors", deepPrefetch, true),
		"of unknown size": weigh("blobs", deepPrefetch, false),
	} {
		deep := m.Resources
		if batches := deep.SharedMemory.Used / batch; batches < queued || batches > queued+4 {
			t.Errorf("%s: /dev/shm holds %d batches", name, batches)
		}
		if more := (deep.Memory.Used - shallow.Memory.Used) / batch; more < queued*22/32 {
			t.Errorf("%s: the memory is larger by %d batches", name, more)
		}
		if deep.OpenFiles.Used < shallow.OpenFiles.Used+4 || deep.Threads.Used < 5 ||
			deep.Memory.Limit <= deep.Memory.Used {
			t.Errorf("%s: %+v against %+v", name, deep, shallow)
		}
	}
}

func TestOnlyOurOwnSharedMemoryIsRemoved(t *testing.T) {
	objective := open(t, Options{Target: "testdata/failures.py:make"})
	foreign, err := os.CreateTemp("/dev/shm", "psm_")
	if err != nil {
		t.Fatal(err)
	}
	defer os.Remove(foreign.Name())
	defer foreign.Close()
	plan := brief
	plan.IdleStartPatience = time.Second
	for _, hangs := range []bool{true, false} {
		log := filepath.Join(t.TempDir(), "log")
		_, err := probe.Measure(t.Context(), objective,
			probe.Request{Config: probe.Config{"trouble": "littering", "log": log, "hangs": hangs}}, plan)
		objective.client.End(time.Minute)
		paths, _ := os.ReadFile(log)
		if _, notAsked := os.Stat(log + ".asked"); (err != nil) != hangs || (notAsked != nil) != hangs ||
			len(paths) == 0 {
			t.Errorf("hangs=%v: the error is %v, and its exit handlers: %v", hangs, err, notAsked)
		}
		for path := range strings.FieldsSeq(string(paths)) {
			if _, err := os.Stat(path); err == nil {
				t.Errorf("hangs=%v: %s is left", hangs, path)
			}
		}
	}
	if _, err := os.Stat(foreign.Name()); err != nil {
		t.Error(err)
	}
}

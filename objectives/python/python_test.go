package python

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var brief = probe.Plan{MinWindow: 20 * time.Millisecond, MaxWindow: 50 * time.Millisecond}

func open(t testing.TB, options Options) *Objective {
	t.Helper()
	options.Interpreter = testenv.Python(t)
	objective, err := Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(objective.Close)
	return objective
}

func measure(t testing.TB, objective probe.Objective, config probe.Config, plan probe.Plan) probe.Measurement {
	t.Helper()
	m, err := probe.Measure(t.Context(), objective, probe.Request{Config: config}, plan)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestSamplesAreCountedInEveryKindOfBatch(t *testing.T) {
	objective := open(t, Options{Target: "testdata/shapes.py:make"})
	kinds := strings.Fields(`tensor numpy pair lookalike_pair dict nested user_dict strings strings_and_labels dataclass
		namedtuple object detection ragged_targets ragged uncollated records time_major packed crops`)
	for _, kind := range kinds {
		// 2 and 3 are also the number of fields and of channels; 3 and 4 leave a short batch.
		for size, want := range map[int][]int{1: {1, 1, 1}, 2: {2, 2, 2}, 3: {3, 3, 3, 1, 3}, 4: {4, 4, 2, 4}} {
			m := measure(t, objective, probe.Config{"kind": kind, probe.BatchSize: size}, brief)
			var got []int
			for _, batch := range m.Batches[:min(len(want), len(m.Batches))] {
				got = append(got, batch.Samples)
			}
			if !slices.Equal(got, want) || m.EpochSamples != 10 || len(m.Warnings) > 0 {
				t.Errorf("%s in batches of %d: got %v, an epoch of %d, warnings %v", kind, size, got, m.EpochSamples,
					m.Warnings)
			}
		}
	}
	if !strings.HasPrefix(objective.Versions()["torch"], "2.") {
		t.Errorf("the versions are %v", objective.Versions())
	}
}

func TestAnUnclearBatchNamesTheFlagsThatSettleIt(t *testing.T) {
	const target = "testdata/plain.py:unclear"
	m := measure(t, open(t, Options{Target: target}), nil, brief)
	if len(m.Warnings) == 0 || m.Warnings[0].Code != "ambiguous_batch" ||
		!strings.Contains(m.Warnings[0].Message, "--count-by") {
		t.Errorf("the warnings are %v", m.Warnings)
	}
	for want, options := range map[int]Options{
		6: {Target: target, Counting: Counting{CountBy: "labels"}},
		9: {Target: target, Counting: Counting{SamplesPerBatch: 9}},
	} {
		if m := measure(t, open(t, options), nil, brief); m.Batches[0].Samples != want || len(m.Warnings) > 0 {
			t.Errorf("%+v counted %d, with warnings %v", options, m.Batches[0].Samples, m.Warnings)
		}
	}
	_, err := probe.Measure(t.Context(), open(t, Options{Target: target, Counting: Counting{CountBy: "label"}}),
		probe.Request{}, brief)
	if err == nil || !strings.Contains(err.Error(), "tokens (50), labels (6)") {
		t.Errorf("a wrong path gave %v", err)
	}
}

func TestOneProcessServesEveryStartMethod(t *testing.T) {
	objective := open(t, Options{Target: "testdata/neighbours/my-loader.py:make"})
	first := objective.launcher.processes[0]
	for _, start := range []string{"fork", "spawn", "forkserver"} {
		m := measure(t, objective,
			probe.Config{probe.Workers: 1, probe.Prefetch: 3, probe.BatchSize: 5, "start": start}, brief)
		if m.Batches[0].Samples != 5 || m.Effective != nil || objective.launcher.processes[0] != first {
			t.Errorf("%s: %d samples, overruled %v, same process %v", start, m.Batches[0].Samples, m.Effective,
				objective.launcher.processes[0] == first)
		}
	}
	// PyTorch raises if it gets that prefetch.
	measure(t, objective, probe.Config{probe.Workers: 0, probe.Prefetch: 3}, brief)
}

func TestEveryWayToNameAFactory(t *testing.T) {
	t.Chdir("testdata")
	for _, target := range []string{"pkg.loader:make", "pkg/loader.py:make", "neighbours/queue.v2.py:make"} {
		if m := measure(t, open(t, Options{Target: target}), nil, brief); m.Batches[0].Samples != 3 {
			t.Errorf("%s gave %d samples", target, m.Batches[0].Samples)
		}
	}
}

func TestWhatAFactoryGetsWithNoWorkers(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	for _, c := range []struct {
		name   string
		config probe.Config
		want   string
	}{
		{"echo", probe.Config{probe.Workers: 0, probe.Prefetch: 4, probe.PersistentWorkers: true}, "[0, null, false]"},
		{"echo", probe.Config{probe.Workers: 3, probe.Prefetch: 4, probe.PersistentWorkers: true}, "[3, 4, true]"},
		{"echo_short", probe.Config{probe.Workers: 0, probe.Prefetch: 4}, "[0, 7]"},
		{"echo_short", probe.Config{probe.Workers: 1, probe.Prefetch: 4}, "[1, 4]"},
	} {
		c.config["log"] = log
		measure(t, open(t, Options{Target: "testdata/plain.py:" + c.name}), c.config, brief)
		if got, _ := os.ReadFile(log); string(got) != c.want {
			t.Errorf("%s under %s got %s", c.name, c.config, got)
		}
	}
}

func TestWithoutWorkersNoArgumentThatNeedsThemIsPassedOn(t *testing.T) {
	torch := Signature{
		Parameters: []string{"num_workers", "persistent_workers", "multiprocessing_context", "timeout"},
		Defaults:   probe.Config{"persistent_workers": true, "multiprocessing_context": "spawn", "timeout": 0},
	}
	own := Signature{Parameters: []string{"workers", "timeout"}, Defaults: probe.Config{"timeout": 30}}
	const cleared = "multiprocessing_context=none num_workers=0 persistent_workers=false timeout=0"
	for _, c := range []struct {
		signature Signature
		config    probe.Config
		want      string
	}{
		{torch, probe.Config{probe.Workers: 0, "multiprocessing_context": "fork", "timeout": 5}, cleared},
		{torch, probe.Config{probe.Workers: 0}, cleared},
		{torch, probe.Config{
			probe.Workers: 1, "multiprocessing_context": "fork", "timeout": 5,
		}, "multiprocessing_context=fork num_workers=1 timeout=5"},
		{own, probe.Config{probe.Workers: 0, "timeout": 5}, "workers=0 timeout=5"},
		{Signature{TakesAny: true}, probe.Config{
			probe.Workers: 0, "multiprocessing_context": "fork",
		}, "multiprocessing_context=none num_workers=0"},
	} {
		if got := c.signature.arguments(c.config).String(); got != c.want {
			t.Errorf("%s became %s, want %s", c.config, got, c.want)
		}
	}
}

func TestKnobsFollowTheSignature(t *testing.T) {
	for _, c := range []struct {
		signature Signature
		asked     []string
		want      string
	}{
		{Signature{Parameters: []string{"num_workers", "prefetch_factor", "pin"}, Defaults: probe.Config{
			"num_workers": 4, "prefetch_factor": nil, "pin": false,
		}}, nil, "workers=4 prefetch=2 []"},
		{Signature{
			Parameters: []string{"workers", "batch_size"}, Required: []string{"workers", "batch_size"},
		}, nil, "workers=0 [batch_size]"},
		{Signature{
			Parameters: []string{"batch_size", "pin"}, Defaults: probe.Config{"batch_size": nil, "pin": nil},
		}, []string{"pin"}, "pin=none []"},
		{Signature{TakesAny: true}, []string{"workers", "x"}, " [workers x]"},
		{Signature{Parameters: []string{"workers"}}, []string{"x"}, `no parameter "x"`},
		{Signature{Parameters: []string{"root"}, Required: []string{"root"}}, nil, "--param root=VALUE"},
	} {
		defaults, unset, err := c.signature.Knobs(c.asked)
		if got := fmt.Sprint(defaults, " ", unset); err == nil && got != c.want ||
			err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %s, %v; want %s", c.signature, got, err, c.want)
		}
	}
}

func TestTroubleIsExplainedAndLeavesNoProcess(t *testing.T) {
	log := filepath.Join(t.TempDir(), "pids")
	objective := open(t, Options{Target: "testdata/plain.py:troubled"})
	measure(t, objective, nil, brief)
	plan := brief
	plan.Patience = 3 * time.Second
	for _, c := range []struct{ trouble, code, text string }{
		{"grow", "", ""},
		{"raise", probe.Crashed, `plain.py", line`},
		{"segfault", probe.Crashed, "last words"},
		{"exit", probe.Crashed, "SystemExit: 3"},
		{"hang", probe.Timeout, "no batch arrived"},
		{"stray", "", ""},
	} {
		_, err := probe.Measure(t.Context(), objective,
			probe.Request{Config: probe.Config{"trouble": c.trouble, "log": log}}, plan)
		failure, failed := errors.AsType[*probe.Failure](err)
		if failed != (c.code != "") || failed && (failure.Code != c.code || !strings.Contains(err.Error(), c.text)) {
			t.Errorf("%s gave %v", c.trouble, err)
		}
		if failed && (strings.Contains(err.Error(), "planted") || strings.Contains(err.Error(), "feedtune_agent")) {
			t.Errorf("%s shows a secret or our own frames: %v", c.trouble, err)
		}
		if c.trouble == "stray" {
			objective.Close()
		}
		var pids []int
		if text, _ := os.ReadFile(log); json.Unmarshal(text, &pids) != nil {
			t.Fatalf("the log holds %q", text)
		}
		if alive := testenv.Survivors(pids); len(alive) > 0 {
			t.Errorf("after %s, %v of %v are alive", c.trouble, alive, pids)
		}
	}
}

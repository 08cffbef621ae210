package replay

import (
	"math"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/probe"
)

const small = `{"format": 1, "name": "small", "host": {"cores": 4}, "process_start_ms": 5000, "noise_sd": 0,
"space": {"workers": [0, 2], "prefetch": [1, 4], "batch_size": [10]},
"points": [
{"config": {"workers": 0, "prefetch": 1, "batch_size": 10}, "rate": 1,
 "steady_from": 1, "stop_ms": 0, "wait_ms": [90, 40], "step_ms": [10, 10]},
{"config": {"workers": 2, "prefetch": 1, "batch_size": 10}, "rate": 1,
 "steady_from": 2, "stop_ms": 70, "wait_ms": [500, 0, 30, 0], "step_ms": [10, 10, 10, 10]},
{"config": {"workers": 2, "prefetch": 4, "batch_size": 10}, "failure": "out_of_memory",
 "steady_from": 0, "stop_ms": 300, "wait_ms": [], "step_ms": []}]}`

func parse(t *testing.T) *Landscape {
	landscape, err := Parse([]byte(small))
	if err != nil {
		t.Fatal(err)
	}
	return landscape
}

func run(t *testing.T, o *Objective, workers, prefetch int, seed uint64) (probe.Measurement, time.Duration, error) {
	before := o.Now()
	request := probe.Request{
		Config: probe.Config{probe.Workers: workers, probe.Prefetch: prefetch, probe.BatchSize: 10}, Seed: seed,
	}
	m, err := probe.Measure(t.Context(), o, request,
		probe.Plan{MinWindow: 100 * time.Millisecond, MaxWindow: 100 * time.Millisecond})
	return m, o.Now() - before, err
}

func TestAProbePaysForItsProcessItsBatchesAndItsStop(t *testing.T) {
	o := New(parse(t))
	for i, c := range []struct {
		workers, prefetch int
		rate              float64
		ms                time.Duration
	}{
		{2, 1, 400, 5000 + 520 + 100 + 70},
		{2, 1, 400, 520 + 100 + 70},
		{0, 4, 200, 100 + 100}, // with 0 workers every prefetch is the first one
		{2, 4, 0, 300},
		{0, 1, 200, 5000 + 100 + 100}, // a failure costs a new process
	} {
		m, took, err := run(t, o, c.workers, c.prefetch, 0)
		if m.Rate != c.rate || took != c.ms*time.Millisecond || (err != nil) != (c.rate == 0) {
			t.Errorf("probe %d: %v samples/s in %s, error %v", i, m.Rate, took, err)
		}
	}
	o.FreshProcess = true
	if _, took, _ := run(t, o, 0, 1, 0); took != 5200*time.Millisecond {
		t.Errorf("a fresh process took %s", took)
	}
}

func TestEachProbeDrawsOneNoiseFactor(t *testing.T) {
	landscape := parse(t)
	landscape.NoiseSD = 0.1
	var logs []float64
	for seed := range uint64(1000) {
		m, _, _ := run(t, New(landscape), 2, 1, seed)
		logs = append(logs, math.Log(m.Rate/400))
	}
	if mean, sd := stat.MeanStdDev(logs, nil); math.Abs(mean) > 0.01 || math.Abs(sd-0.1) > 0.01 {
		t.Errorf("the mean is %v and the spread %v", mean, sd)
	}
}

func TestAFaultyLandscapeNamesTheKey(t *testing.T) {
	for _, c := range [][3]string{
		{`"format": 1`, `"format": 2, "points": 7`, `"format" is 2, and this feedtune reads up to 1`},
		{`"format": 1,`, ``, `"format" is missing`},
		{`"noise_sd": 0`, `"noise_sd": "low"`, `"noise_sd" is wrong: a string`},
		{`"noise_sd": 0`, `"noise_sd": -1`, `"noise_sd" must be`},
		{`"process_start_ms": 5000`, `"process_start_ms": null`, `"process_start_ms" is missing`},
		{`"cores": 4`, `"cores": "4"`, `"host.cores" is wrong`},
		{`"cores": 4`, ``, `"host.cores" must be`},
		{`"batch_size": [10]`, `"batch_size": []`, `"space.batch_size" has no values`},
		{`"batch_size": [10]`, `"batch_size": 10`, `"space`},
		{`"batch_size": [10]`, `"batch_size": [10, 20]`, `"points" lacks workers=0 prefetch=1 batch_size=20`},
		{`"workers": 2, "prefetch": 1`, `"workers": 3, "prefetch": 1`, `"points[1].config.workers" is missing, or ` +
			`not among`},
		{`"workers": 2, "prefetch": 4`, `"workers": 2, "prefetch": 1`, `"points[2].config" repeats`},
		{`"stop_ms": 70, `, ``, `"points[1].stop_ms" is missing`},
		{`[90, 40]`, `[90, -4]`, `"points[0].wait_ms" must hold times`},
		{`[90, 40]`, `[90]`, `"points[0].step_ms" has 2 entries`},
		{`[90, 40], "step_ms": [10, 10]`, `[90, 0], "step_ms": [10, 0]`, `"points[0].wait_ms" and "step_ms" ` +
			`take no time`},
		{`"steady_from": 2`, `"steady_from": 4`, `"points[1].steady_from" must be from 0 to 3`},
		{`"points": [`, `"points": [7,`, `points[0] is no JSON object`},
		{`[]}]}`, `[]`, `not valid JSON at line 9`},
	} {
		if _, err := Parse([]byte(strings.Replace(small, c[0], c[1], 1))); err == nil ||
			!strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: got %v, want %s", c[1], err, c[2])
		}
	}
}

func FuzzLandscape(f *testing.F) {
	f.Add(`{"format":1,"host":{"cores":2},"space":{"workers":[0]},"process_start_ms":1,"noise_sd":0.1,
		"points":[{"config":{"workers":0},"steady_from":1,"stop_ms":1,
		"wait_ms":[9,5],"step_ms":[1,1],"samples":[1,2]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		landscape, err := Parse([]byte(text))
		if err != nil {
			return
		}
		plan := probe.Plan{MinWindow: time.Second, MaxWindow: time.Second, Limit: time.Hour}
		if m, err := probe.Measure(t.Context(), New(landscape), probe.Request{Config: landscape.Baseline()},
			plan); err == nil && !(m.Rate > 0) {
			t.Errorf("the rate is %v", m.Rate)
		}
	})
}

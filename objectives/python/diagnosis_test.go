//go:build slow

package python

import (
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func TestEachBottleneckIsNamed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		time.Sleep(40 * time.Millisecond)
	}))
	defer server.Close()
	objective := open(t, Options{Target: "testdata/bottlenecks.py:make"})
	cores := host.Detect(t.Context()).WholeCores()
	for _, c := range []struct {
		kind, want string
		workers    int
		step       time.Duration
		shares     map[string]float64
		function   string
	}{
		{"cpu", advice.BoundByCPU, 2 * cores, 0, map[string]float64{
			probe.Decoding: 0.5, probe.Transforming: 0.3, probe.Collating: 0.2,
		}, "burn"},
		{"storage", advice.BoundByStorage, 2, 20 * time.Millisecond, map[string]float64{
			probe.Reading: 0.9, probe.Decoding: 0.1, "step": 1.0 / 3,
		}, "item"},
		{"storage", advice.BoundByStep, 4, 60 * time.Millisecond, map[string]float64{"step": 1}, ""},
		{"network", advice.BoundByNetwork, 2, 0, map[string]float64{probe.Reading: 1}, ""},
		{"shards", advice.BoundByShards, 2, 0, nil, ""},
		{"threads", advice.BoundByThreads, 2 * cores, 0, nil, ""},
		{"main_process", advice.BoundByMainProcess, 2, 0, nil, ""},
	} {
		space := studies.Space{
			{Name: "kind", Values: probe.Values{c.kind}}, {Name: probe.Workers, Values: probe.Values{c.workers}},
		}
		if c.kind == "network" {
			space = append(space, studies.Knob{Name: "url", Values: probe.Values{server.URL}})
		}
		study, err := tuner.Tune(t.Context(), objective,
			tuner.Options{Definition: studies.Definition{Space: space, Step: c.step}})
		if err != nil {
			t.Fatal(err)
		}
		d := study.Diagnosis
		if d.Bottleneck != c.want || c.function != "" &&
			(d.Functions == nil || !strings.HasPrefix(d.Functions[0].Name, c.function+" (bottlenecks.py:")) {
			t.Errorf("%s: %+v, with %+v", c.kind, d, study.Best)
		}
		for stage, want := range c.shares {
			if math.Abs(d.Split[stage]-want) > 0.1 {
				t.Errorf("%s: %s is %.2f, and was built to be %.2f", c.kind, stage, d.Split[stage], want)
			}
		}
		t.Log(c.kind, d.Split, d.Functions)
	}
}

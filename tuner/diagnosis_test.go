package tuner_test

import (
	"math"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

func TestWithoutAProfileTheVerdictRestsOnTheStepAndTheCores(t *testing.T) {
	for _, c := range []struct {
		cores  float64
		stepMS int
		want   string
		isWeak bool
	}{
		{4, 20, advice.BoundByStep, false},
		{4, 4, advice.BoundByCPU, false},
		{0.2, 4, advice.BoundByStorage, true},
		{0, 4, advice.BoundByUnknown, false},
	} {
		loader, o := onCores(4), options(4, 1)
		loader.Usage = func(probe.Config) host.Usage { return host.Usage{Cores: c.cores} }
		o.Space[0].Values, o.Space[2].Values, o.Step = probe.Values{4}, probe.Values{16}, time.Duration(c.stepMS)*ms
		d := tune(t, loader, o).Diagnosis
		if d.Bottleneck != c.want || (d.Weak != "") != c.isWeak ||
			math.Abs(d.Ceiling*float64(c.stepMS)/16000-1) > 0.02 {
			t.Errorf("%+v: got %+v", c, d)
		}
	}
}

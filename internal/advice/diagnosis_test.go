package advice

import (
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func TestIdleCoresWeakenTheVerdictOnlyIfNoProbeHadMoreWorkers(t *testing.T) {
	for mostWorkers, isWeak := range map[int]bool{1: true, 4: false} {
		best := probe.Config{probe.Workers: 1}
		study := &studies.Study{}
		study.Host.Cores = 4
		study.Best = &probe.Summary{Config: best, Rate: 60, Cores: 1, WaitShare: 0.8}
		study.Profiled = studies.Profiled{Config: best, Profile: &probe.Profile{
			Seconds: map[string]float64{probe.Reading: 0.1, probe.Decoding: 0.9},
		}}
		study.Trials = []studies.Trial{
			{Config: probe.Config{probe.Workers: mostWorkers}, Measurement: probe.Measurement{Rate: 60}},
		}
		if d := Diagnose(study); d.Bottleneck != BoundByCPU || (d.Weak != "") != isWeak {
			t.Errorf("up to %d workers: %+v", mostWorkers, d)
		}
	}
}

package view

import (
	"strings"
	"testing"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func studyWith(gain tuner.Gain, best probe.Summary) *tuner.Study {
	own := probe.Config{probe.Workers: 0}
	best.Config, best.Probes = probe.Config{probe.Workers: 8}, 3
	return &tuner.Study{
		Definition: tuner.Definition{Defaults: own}, Trials: []tuner.Trial{{}}, Finished: true, Diagnosis: &tuner.Diagnosis{}, Gain: &gain, GainConfirmed: gain.Low > 1,
		Best: &best, Baseline: &probe.Summary{Config: own, Probes: 3, Rate: 100, Low: 99, High: 101, EpochSeconds: 900},
	}
}

func TestTheAnswerLeadsWithTheChangeAndWhatItSaves(t *testing.T) {
	text := Study(studyWith(tuner.Gain{Ratio: 3, Low: 2.9, High: 3.1}, probe.Summary{Rate: 300, Low: 290, High: 310, EpochSeconds: 300}))
	if want := "Change workers from 0 to 8: about 3.00x as fast, which saves 10.0 min in each epoch.\n"; !strings.HasPrefix(text, want) {
		t.Errorf("got %s", text)
	}
}

func TestAWideIntervalIsNotShown(t *testing.T) {
	study := studyWith(tuner.Gain{Ratio: 2.17, Low: 0.565, High: 8.3}, probe.Summary{Rate: 217, Low: 56.5, High: 830})
	study.BudgetNeeded = 300
	text := Study(study)
	if strings.Contains(text, "830") || strings.Contains(text, "8.30x") || !strings.Contains(text, "Cannot tell yet") || !strings.Contains(text, "--budget 5m should") {
		t.Errorf("got %s", text)
	}
}

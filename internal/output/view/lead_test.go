package view

import (
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func studyWith(gain abtest.Gain, best probe.Summary) *studies.Study {
	own := probe.Config{probe.Workers: 0}
	best.Config, best.Probes = probe.Config{probe.Workers: 8}, 3
	return &studies.Study{
		Definition: studies.Definition{Defaults: own}, Trials: []studies.Trial{{}}, Finished: true,
		Diagnosis: &studies.Diagnosis{}, Gain: &gain, GainConfirmed: gain.Low > 1,
		Best: &best, Baseline: &probe.Summary{Config: own, Probes: 3, Rate: 100, Low: 99, High: 101, EpochSeconds: 900},
	}
}

func TestTheAnswerLeadsWithTheChangeAndWhatItSaves(t *testing.T) {
	text := Study(studyWith(abtest.Gain{Ratio: 3, Low: 2.9, High: 3.1},
		probe.Summary{Rate: 300, Low: 290, High: 310, EpochSeconds: 300}))
	want := "Change workers from 0 to 8: about 3.00x as fast, which saves 10.0 min in each epoch.\n"
	if !strings.HasPrefix(text, want) {
		t.Errorf("got %s", text)
	}
}

func TestAWideIntervalIsNotShown(t *testing.T) {
	study := studyWith(abtest.Gain{Ratio: 2.17, Low: 0.565, High: 8.3}, probe.Summary{Rate: 217, Low: 56.5, High: 830})
	study.BudgetNeeded = 300
	text := Study(study)
	if strings.Contains(text, "830") || strings.Contains(text, "8.30x") ||
		!strings.Contains(text, "Cannot tell yet") || !strings.Contains(text, "--budget 5m should") {
		t.Errorf("got %s", text)
	}
}

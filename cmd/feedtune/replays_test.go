package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// transcript rounds the figures, whose last bits differ between processors.
func transcript(study *studies.Study) string {
	var text strings.Builder
	for _, trial := range study.Trials {
		fmt.Fprintf(&text, "%8.3fs %-8s %-8s %9.2f  %s\n", trial.EndSeconds, trial.Phase, trial.State, trial.Rate,
			trial.Config)
	}
	best := study.Best
	fmt.Fprintf(&text, "answer: %s at %.2f (%.2f to %.2f), bound by %s\n", best.Config, best.Rate, best.Low, best.High,
		study.Diagnosis.Bottleneck)
	if gain := study.Gain; gain != nil {
		fmt.Fprintf(&text, "gain: %.4f (%.4f to %.4f)\n", gain.Ratio, gain.Low, gain.High)
	}
	for _, warning := range study.Warnings {
		fmt.Fprintln(&text, "warning:", warning.Code)
	}
	return text.String()
}

func TestSeededReplaysGiveTheirGoldenResults(t *testing.T) {
	for name, flags := range map[string]string{
		"photos":        "photos.json --seed 1",
		"volumes":       "volumes.json --seed 2",
		"remote-shards": "remote-shards.json --seed 3",
		"latency":       "live-latency.json --seed 4 --budget 30s",
		"cheapest":      "photos.json --seed 5 --goal cheapest",
		"limits":        "volumes.json --seed 6 --max-cpus 4 --max-first-batch 2s",
		"narrowed":      "photos.json --seed 7 --workers 4..16 --batch-size 64",
		"soaked":        "live-images.json --seed 8 --budget 20s --soak 30s",
		"tpe":           "photos.json --seed 9 --sampler tpe --budget 1m",
		"random":        "volumes.json --seed 10 --sampler random --budget 1m",
		"grid":          "remote-shards.json --seed 11 --sampler grid --budget 1m",
	} {
		t.Run(name, func(t *testing.T) {
			words := strings.Fields(flags)
			words[0] = "--replay=" + testenv.Path("landscapes/"+words[0])
			var study studies.Study
			if err := json.Unmarshal(stdoutOf(t, t.TempDir(), append([]string{"tune", "--json"}, words...)...),
				&study); err != nil {
				t.Fatal(err)
			}
			testenv.Golden(t, "testdata/golden/replay-"+name+".txt",
				"feedtune tune --replay "+flags+"\n"+transcript(&study))
		})
	}
}

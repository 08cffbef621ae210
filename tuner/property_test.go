package tuner_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/c-bata/goptuna"
	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/output/export"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

var knobPool = studies.Space{
	{Name: probe.Workers, Values: probe.Values{0, 1, 2, 8}},
	{Name: probe.Prefetch, Values: probe.Values{1, 2, 4}},
	{Name: probe.BatchSize, Values: probe.Values{8, 16, 64}},
	{Name: probe.BufferSize, Values: probe.Values{0, 1024}},
	{Name: probe.PersistentWorkers, Values: probe.Values{false, true}},
	{Name: "multiprocessing_context", Values: probe.Values{nil, "fork", "spawn"}},
	{Name: "other", Values: probe.Values{-3, 0, 0.5, "a", nil}},
}

// anyOptions draws a space, and a baseline that may lie outside it.
func anyOptions(t *rapid.T) tuner.Options {
	o := tuner.Options{Storage: goptuna.NewInMemoryStorage(), Definition: studies.Definition{
		Defaults: probe.Config{}, Host: host.Info{Cores: 4}, Seed: rapid.Uint64().Draw(t, "seed"),
		Sampler: rapid.SampledFrom(studies.Samplers()).Draw(t, "sampler"),
		Goal:    rapid.SampledFrom([]string{studies.GoalFastest, studies.GoalCheapest}).Draw(t, "goal"),
		Step:    rapid.SampledFrom([]time.Duration{0, 20 * ms}).Draw(t, "step"),
		Limits:  rapid.SampledFrom([]studies.Limits{{}, {}, {Cores: 1.5}, {FirstBatch: 150 * ms}}).Draw(t, "limits"),
	}}
	o.MaxRequests = rapid.SampledFrom([]int64{0, 0, 1, 300}).Draw(t, "requests")
	o.Soak = rapid.SampledFrom([]time.Duration{0, 3 * time.Second}).Draw(t, "soak")
	for i, knob := range knobPool {
		if rapid.IntRange(0, i+3).Draw(t, "has "+knob.Name) < 3 || o.Space == nil && i == len(knobPool)-1 {
			values := rapid.Permutation(knob.Values).Draw(t, knob.Name)
			o.Space = append(o.Space,
				studies.Knob{Name: knob.Name, Values: values[:rapid.IntRange(1, len(values)).Draw(t, "count")]})
			o.Defaults[knob.Name] = rapid.SampledFrom(knob.Values).Draw(t, "baseline")
		}
	}
	return o
}

func TestAnyStudyEndsWithAnAnswerOrAReasonHoweverOftenItIsResumed(t *testing.T) {
	checks := flag.Lookup("rapid.checks").Value
	usual := checks.String()
	defer func() { _ = checks.Set(usual) }()
	_ = checks.Set(usual + "0") // each study takes milliseconds, and the faults are in rare mixes
	rapid.Check(t, func(t *rapid.T) {
		o := anyOptions(t)
		failure := rapid.SampledFrom([]string{"", "", probe.Crashed, probe.OutOfMemory, probe.RateLimited}).Draw(t,
			"failure")
		failsFrom := rapid.SampledFrom([]int{0, 2, 8}).Draw(t, "fails from")
		for range rapid.IntRange(1, 3).Draw(t, "starts") {
			loader := onCores(4)
			loader.Requests = true
			loader.Usage = func(c probe.Config) host.Usage {
				return host.Usage{Cores: float64(max(1, c.Int(probe.Workers)))}
			}
			loader.Fail = func(c probe.Config) error {
				if failure != "" && c.Int(probe.Workers) >= failsFrom {
					return &probe.Failure{Code: failure, Message: "planted"}
				}
				return nil
			}
			ctx, interrupt := context.WithCancel(context.Background())
			cut := rapid.SampledFrom([]int{1000, 1, 2, 5, 9}).Draw(t, "cut")
			o.Progress = func(p tuner.Progress) {
				if p.Number > cut {
					interrupt()
				}
			}
			o.Budget = rapid.SampledFrom([]time.Duration{10 * time.Second, ms, 300 * ms, 2 * time.Second}).Draw(t,
				"budget")
			study, err := tuner.Tune(ctx, loader, o)
			interrupt()
			checkEnding(t, study, err)
		}
	})
}

func checkEnding(t *rapid.T, study *studies.Study, err error) {
	_, failed := errors.AsType[*probe.Failure](err)
	if study == nil || err != nil && !failed && !errors.Is(err, tuner.ErrNoAnswer) || err == nil && study.Best == nil {
		t.Fatalf("it ended with %v", err)
	}
	if _, err := json.Marshal(study); err != nil { // as it does for NaN
		t.Fatal(err)
	}
	if study.Best == nil {
		return
	}
	if !study.Space.Contains(study.Best.Config) || study.Gain != nil && study.Best.Config.Same(study.Defaults) {
		t.Fatalf("the answer is %s with the gain %v, from the baseline %s in %s", study.Best.Config, study.Gain,
			study.Defaults, study.Space)
	}
	if view.Study(study) == "" {
		t.Fatal("it shows nothing")
	}
	for _, format := range export.Formats() {
		if _, err := export.Answer(study, format, ""); err != nil {
			t.Fatalf("%s: %v", format, err)
		}
	}
}

func TestABaselineWithoutWorkersIsItselfUnderAnyPrefetch(t *testing.T) {
	o := options(1, 1)
	o.Space[0].Values, o.Space[1].Values, o.Space[2].Values = probe.Values{0, 8}, probe.Values{4}, probe.Values{16}
	study := tune(t, onCores(1), o)
	if !study.Best.Config.InProcess() || study.Gain != nil || !study.BaselineAllowed() ||
		view.Verdict(study) != "No gain found: keep your present settings." {
		t.Errorf("%s, with the gain %v: %s", study.Best.Config, study.Gain, view.Verdict(study))
	}
}

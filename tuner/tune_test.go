package tuner_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

const ms = time.Millisecond

// onCores is a loader whose samples take 2 ms of CPU each, and whose workers get in each other's way.
func onCores(cores int) *simulate.Loader {
	return &simulate.Loader{Start: 100 * ms, Noise: 0.03, Jitter: 0.03,
		Load: func(c probe.Config, _ int) time.Duration {
			crowding := max(1, float64(c.Int(probe.Workers))/float64(cores))
			return time.Duration(
				float64(2*ms) * float64(max(1, c.Int(probe.BatchSize))) * crowding * (0.8 + 0.2*crowding))
		}}
}

func options(cores float64, seed uint64) tuner.Options {
	machine := host.Info{Cores: cores}
	defaults := probe.Config{probe.Workers: 0, probe.Prefetch: 2, probe.BatchSize: 16}
	var space studies.Space
	for _, knob := range defaults.Names() {
		space = append(space, studies.Knob{Name: knob, Values: studies.DefaultValues(knob, defaults[knob], machine)})
	}
	return tuner.Options{Definition: studies.Definition{Space: space, Defaults: defaults, Host: machine, Seed: seed}}
}

func tune(t *testing.T, loader probe.Objective, o tuner.Options) *studies.Study {
	t.Helper()
	study, err := tuner.Tune(t.Context(), loader, o)
	if err != nil {
		t.Fatal(err)
	}
	return study
}

func database(t *testing.T) *storage.DB {
	db, err := storage.Open(filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func warned(study *studies.Study, code string) bool {
	return slices.ContainsFunc(study.Warnings, func(w probe.Warning) bool { return w.Code == code })
}

func TestTheReportedFiguresComeFromFreshInterleavedProbes(t *testing.T) {
	study := tune(t, onCores(4), options(4, 1))
	if first := study.Trials[0]; first.Phase != studies.PhaseBaseline || !first.Config.Equal(study.Defaults) {
		t.Errorf("the first trial is %+v", first)
	}
	order := ""
	var fresh []probe.Measurement
	for _, trial := range study.Trials {
		if trial.Phase == studies.PhaseConfirm && trial.Config.Equal(study.Best.Config) {
			order, fresh = order+"A", append(fresh, trial.Measurement)
		} else if trial.Phase == studies.PhaseConfirm {
			order += "B"
		}
	}
	if !strings.HasPrefix(order, "ABBAAB") || study.Best.Rate != probe.Summarize(nil, fresh).Rate {
		t.Errorf("the order is %s, and the rate %v", order, study.Best.Rate)
	}
	if study.Best.Config.Int(probe.Workers) != 4 || !study.GainConfirmed || !study.Finished || study.Gain.Low > 4 ||
		study.Gain.High < 4 {
		t.Errorf("best %+v, gain %+v", study.Best, study.Gain)
	}
	if want := study.Seconds / (study.Gain.Ratio - 1); study.PaybackSeconds != want || study.Seconds > 60 {
		t.Errorf("it took %.0f s and pays back after %.0f s", study.Seconds, study.PaybackSeconds)
	}
}

func TestWorkersGoFarBeyondTheCoresForALoaderThatWaits(t *testing.T) {
	loader := &simulate.Loader{Load: simulate.PerSample(8 * ms), Start: 200 * ms, Usage: func(probe.Config) host.Usage {
		return host.Usage{Cores: 0.05}
	}}
	if study := tune(t, loader, options(2, 1)); study.Gain.Low < 10 {
		t.Errorf("the gain is %+v with %s", study.Gain, study.Best.Config)
	}
}

// Spawned workers import PyTorch anew, and deliver nothing for seconds.
func TestWorkersThatAreSlowToStartAreStillFoundToBeBetter(t *testing.T) {
	loader := &simulate.Loader{Load: func(c probe.Config, batch int) time.Duration {
		if batch < c.Int(probe.Workers) {
			return 6 * time.Second
		}
		return 20 * ms
	}}
	o := options(2, 1)
	o.Space, o.Budget = studies.Space{{Name: probe.Workers, Values: probe.Values{0, 1, 2, 3, 4}}}, 90*time.Second
	o.Defaults = probe.Config{probe.Workers: 0}
	if study := tune(t, loader, o); !study.GainConfirmed || study.Best.Config.Int(probe.Workers) != 4 {
		t.Errorf("the gain is %+v with %s", study.Gain, study.Best.Config)
	}
}

func TestNoGainIsAResult(t *testing.T) {
	o := options(4, 1)
	o.Space, o.Defaults = studies.Space{{Name: "mode", Values: probe.Values{"a", "b", "c"}}}, probe.Config{"mode": "b"}
	study := tune(t, &simulate.Loader{Load: simulate.PerSample(ms)}, o)
	if study.GainConfirmed || !study.Finished || !study.Best.Config.Equal(o.Defaults) ||
		study.Best.Low > study.Best.Rate {
		t.Errorf("best %+v, gain %+v", study.Best, study.Gain)
	}
}

func TestAStudyEndsInsideItsBudgetAndItsSpace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := options(8, rapid.Uint64().Draw(t, "seed"))
		o.Budget = time.Duration(rapid.IntRange(3, 20).Draw(t, "budget")) * time.Second
		o.Sampler = rapid.SampledFrom(studies.Samplers()).Draw(t, "sampler")
		o.Space[0].Values = probe.Values{1, 2, 6} // the baseline is outside, and at times the fastest
		o.Space[2].Values = probe.Values{8, 16}
		o.Defaults[probe.Workers] = rapid.SampledFrom([]int{0, 8}).Draw(t, "baseline")
		loader := onCores(8)
		study, err := tuner.Tune(context.Background(), loader, o)
		if err != nil {
			t.Fatal(err)
		}
		if used := loader.Now().Seconds() - study.Trials[0].FirstBatchSeconds; used > o.Budget.Seconds() ||
			!study.Finished {
			t.Fatalf("it took %.2f s of %s; finished: %v", used, o.Budget, study.Finished)
		}
		if !o.Space.Contains(study.Best.Config) || study.Trials[0].Leader != nil ||
			!study.Baseline.Config.Equal(o.Defaults) {
			t.Fatalf("the answer is %s, and the first leader %s", study.Best.Config, study.Trials[0].Leader)
		}
	})
}

func TestAResumeTakesThePathOfAnUnbrokenStudy(t *testing.T) {
	path := func(study *studies.Study) (steps []string) {
		for _, trial := range study.Trials {
			text, _ := json.Marshal([]any{trial.Config, trial.Rate, trial.Leader})
			steps = append(steps, string(text))
		}
		return steps
	}
	for _, sampler := range studies.Samplers() {
		o := options(4, 7)
		o.Sampler, o.Budget = sampler, time.Hour
		o.Space[0].Values, o.Space[1].Values, o.Space[2].Values =
			probe.Values{0, 2, 4, 8}, probe.Values{1, 2}, probe.Values{16, 32}
		whole := tune(t, onCores(4), o)
		for _, cut := range []int{1, 3, len(whole.Trials) - 3} {
			o.Storage = database(t)
			ctx, interrupt := context.WithCancel(t.Context())
			o.Progress = func(p tuner.Progress) {
				if p.Number > cut {
					interrupt()
				}
			}
			broken, err := tuner.Tune(ctx, onCores(4), o)
			if interrupt(); err != nil || broken.Finished || len(broken.Trials) != cut ||
				cut <= 3 && !warned(broken, "unconfirmed") {
				t.Fatalf("%s, cut at %d: %d trials, error %v", sampler, cut, len(broken.Trials), err)
			}
			o.Progress = nil
			loader := onCores(4)
			resumed := tune(t, loader, o)
			if !slices.Equal(path(resumed), path(whole)) || len(loader.Runs) != len(whole.Trials)-cut {
				t.Errorf("%s, cut at %d: %d more runs, and the path\n%v\nwant\n%v", sampler, cut, len(loader.Runs),
					path(resumed), path(whole))
			}
		}
	}
}

func TestAStoredStudyIsWholeAndIsNotRunAgain(t *testing.T) {
	db := database(t)
	o := options(4, 1)
	o.Storage, o.Name, o.Target = db, "mine", "loader.py:make"
	study := tune(t, onCores(4), o)
	loaded, err := tuner.Load(db, "mine")
	got, _ := json.Marshal(loaded)
	if want, _ := json.Marshal(study); err != nil || string(got) != string(want) {
		t.Errorf("loaded %s, %v\nwant %s", got, err, want)
	}
	for id := range len(study.Trials) {
		if batches, err := db.GetTrialBatches(id + 1); len(batches) < 2 || err != nil {
			t.Errorf("trial %d has %d batches, error %v", id, len(batches), err)
		}
	}
	idle := onCores(4)
	if again := tune(t, idle, o); len(idle.Runs) > 0 || again.Best.Rate != study.Best.Rate {
		t.Errorf("a finished study ran %d more probes", len(idle.Runs))
	}
	o.Target, o.Host.Cores = "other.py:make", 64
	if _, err := tuner.Tune(t.Context(), idle, o); err == nil ||
		!strings.Contains(err.Error(), "target was loader.py:make") || !strings.Contains(err.Error(), "64 cores") {
		t.Errorf("resuming another target gave %v", err)
	}
}

func TestFailuresAreResults(t *testing.T) {
	loader := onCores(16)
	loader.Fail = func(c probe.Config) error {
		if c.Int(probe.Workers) > 6 {
			return errors.New("too many")
		}
		return nil
	}
	study := tune(t, loader, options(16, 1))
	if study.Best.Config.Int(probe.Workers) != 6 || !warned(study, probe.Crashed) {
		t.Errorf("the answer is %s, with warnings %v", study.Best.Config, study.Warnings)
	}

	o := options(16, 1)
	o.Space[0].Values = probe.Values{8, 16}
	if study, err := tuner.Tune(t.Context(), loader, o); !errors.Is(err, tuner.ErrNoAnswer) ||
		!strings.Contains(err.Error(), "too many") || study.Best != nil {
		t.Errorf("when every trial fails: %v", err)
	}
	o.Defaults[probe.Workers] = 8
	if study, err := tuner.Tune(t.Context(), loader, o); err == nil ||
		!strings.Contains(err.Error(), "the baseline") || len(study.Trials) != 1 {
		t.Errorf("when the baseline fails: %v", err)
	}
}

func TestAWinnerThatFailsItsConfirmationIsGivenUp(t *testing.T) {
	var doomed probe.Config
	o := options(4, 1)
	o.Progress = func(p tuner.Progress) {
		if p.Trial.Phase == studies.PhaseConfirm && doomed == nil {
			doomed = p.Trial.Config
		}
	}
	loader := onCores(4)
	loader.Fail = func(c probe.Config) error {
		if c.Equal(doomed) {
			return errors.New("only under a long probe")
		}
		return nil
	}
	if study := tune(t, loader, o); study.Best.Config.Equal(doomed) || !study.GainConfirmed {
		t.Errorf("the answer is %+v, and %s failed", study.Best, doomed)
	}
}

func TestAProbeThatAnotherJobDisturbedIsRepeated(t *testing.T) {
	loader := onCores(4)
	loader.Usage = func(probe.Config) host.Usage {
		if len(loader.Runs) == 3 {
			return host.Usage{OtherCores: 3, AllowedCores: 4}
		}
		return host.Usage{AllowedCores: 4}
	}
	study := tune(t, loader, options(4, 1))
	if !study.Trials[2].Disturbed || !study.Trials[3].Config.Equal(study.Trials[2].Config) ||
		!warned(study, "machine_busy") {
		t.Errorf("trials %v, warnings %v", study.Trials[2:4], study.Warnings)
	}
}

func TestWhatWasFastWhileDisturbedIsNotDroppedAtOnce(t *testing.T) {
	loader := onCores(4)
	load := loader.Load
	loader.Load = func(c probe.Config, batch int) time.Duration {
		if len(loader.Runs) == 3 {
			return 30 * load(c, batch)
		}
		return load(c, batch)
	}
	loader.Usage = func(probe.Config) host.Usage {
		if len(loader.Runs) == 2 {
			return host.Usage{OtherCores: 3, AllowedCores: 4}
		}
		return host.Usage{AllowedCores: 4}
	}
	if trials := tune(t, loader, options(4, 1)).Trials; !trials[1].Disturbed || trials[2].State != studies.Complete {
		t.Errorf("trials %v", trials[1:3])
	}
}

func TestAChangedBatchSizeComesWithTheBestAtTheOldOne(t *testing.T) {
	loader := onCores(4)
	load := loader.Load
	loader.Load = func(c probe.Config, batch int) time.Duration { return load(c, batch) + 30*ms }
	study := tune(t, loader, options(4, 1))
	i := slices.IndexFunc(study.Warnings, func(w probe.Warning) bool { return w.Code == "changes_training" })
	if i < 0 || !strings.Contains(study.Warnings[i].Message, "batch_size=16") ||
		strings.Contains(study.Warnings[i].Message, "workers=0") {
		t.Errorf("the warnings are %v", study.Warnings)
	}
}

func TestOnAPlateauTheSmallerFootprintWins(t *testing.T) {
	for goal, workers := range map[string][]int{studies.GoalFastest: {6, 8}, studies.GoalCheapest: {4}} {
		o := options(32, 1)
		o.Goal, o.Step, o.Space[2].Values = goal, 10*ms, probe.Values{16}
		// 4 workers keep the step 95% busy, and 6 all the time.
		study := tune(t, &simulate.Loader{Load: simulate.PerSample(42 * ms / 16), Start: 100 * ms}, o)
		if !slices.Contains(workers, study.Best.Config.Int(probe.Workers)) || warned(study, "step_starved") {
			t.Errorf("%s gave %s, with warnings %v", goal, study.Best.Config, study.Warnings)
		}
	}
}

func TestCheapestSaysWhenNothingFeedsTheStep(t *testing.T) {
	o := options(4, 1)
	o.Goal, o.Step, o.Space[2].Values = studies.GoalCheapest, 2*ms, probe.Values{16}
	if study := tune(t, onCores(4), o); !warned(study, "step_starved") || study.Best.Config.Int(probe.Workers) != 4 {
		t.Errorf("the answer is %s, with warnings %v", study.Best.Config, study.Warnings)
	}
}

func TestAnEarlierAnswerIsTriedFirstAndAWrongHostCostsNoAnswer(t *testing.T) {
	o := options(64, 1) // the loader really has 3 cores
	o.Start = probe.Config{probe.Workers: 100, probe.Prefetch: 8}
	study := tune(t, onCores(3), o)
	if want := (probe.Config{
		probe.Workers: 96, probe.Prefetch: 8, probe.BatchSize: 16,
	}); !study.Trials[1].Config.Equal(want) {
		t.Errorf("the second trial is %s", study.Trials[1].Config)
	}
	if study.Best.Config.Int(probe.Workers) != 3 {
		t.Errorf("the answer is %s", study.Best.Config)
	}
}

func TestEverySamplerDrawsBothEndsOfEveryKnob(t *testing.T) {
	for _, sampler := range []string{studies.SamplerRandom, studies.SamplerTPE, studies.SamplerGrid} {
		o := options(4, 1)
		o.Sampler = sampler
		o.Space = studies.Space{
			{Name: "a", Values: probe.Values{1, 2, 3}}, {Name: "b", Values: probe.Values{false, true}},
			{Name: "c", Values: probe.Values{7}},
		}
		o.Defaults = probe.Config{"a": 2, "b": nil, "c": 7}
		seen := map[any]bool{}
		for _, trial := range tune(t, &simulate.Loader{Load: simulate.PerSample(10 * ms)}, o).Trials {
			seen[trial.Config["a"]], seen[trial.Config["b"]] = true, true
		}
		if !seen[1] || !seen[3] || !seen[false] || !seen[true] {
			t.Errorf("%s drew %v", sampler, seen)
		}
	}
}

func TestTimeThatIsYieldedIsNotTheStudys(t *testing.T) {
	run := func(pause time.Duration) (study *studies.Study, yields int) {
		loader := &simulate.Loader{Noise: 0.03, Load: simulate.PerSample(10 * time.Millisecond)}
		study, err := tuner.Tune(t.Context(), loader, tuner.Options{Budget: 20 * time.Second,
			Yield: func() { yields++; loader.Sleep(pause) },
			Definition: studies.Definition{
				Space: studies.Space{{Name: probe.Workers, Values: probe.Values{0, 2, 4}}}, Host: host.Info{Cores: 4},
			}})
		if err != nil {
			t.Fatal(err)
		}
		return study, yields
	}
	plain, _ := run(0)
	paused, yields := run(time.Hour)
	if !paused.Finished || paused.Seconds != plain.Seconds || yields != paused.Best.Probes+paused.Baseline.Probes {
		t.Errorf("%v s against %v s, with %d yields", paused.Seconds, plain.Seconds, yields)
	}
}

func TestSlowBatchesStillGetASearchOrAWarning(t *testing.T) {
	for budget := 8 * time.Second; budget <= 40*time.Second; budget += 2 * time.Second {
		loader := &simulate.Loader{
			Load: simulate.PerSample(2200 * time.Millisecond), Usage: func(probe.Config) host.Usage {
				return host.Usage{Cores: 0.05}
			},
		}
		study, err := tuner.Tune(t.Context(), loader, tuner.Options{Budget: budget,
			Definition: studies.Definition{
				Space: studies.Space{{Name: probe.Workers, Values: probe.Values{0, 2, 4, 8, 16}}},
				Host:  host.Info{Cores: 2},
			}})
		if err != nil {
			t.Fatal(err)
		}
		if study.Best.Config.InProcess() && (budget >= 20*time.Second || len(study.Warnings) == 0) {
			t.Errorf("with %s it keeps the baseline: %v", budget, study.Warnings)
		}
	}
}

func TestAThoroughStudySpendsItsBudgetOnNarrowIntervals(t *testing.T) {
	width := func(thorough bool) (sum float64) {
		for seed := range uint64(10) {
			o, loader := options(4, seed), onCores(4)
			o.Thorough, o.Budget, loader.Noise = thorough, time.Minute, 0.08
			loader.Usage = func(c probe.Config) host.Usage {
				return host.Usage{Cores: min(4, float64(max(1, c.Int(probe.Workers))))}
			}
			study := tune(t, loader, o)
			if !study.Finished || study.Seconds > 61 {
				t.Errorf("it took %.0f s; finished: %v", study.Seconds, study.Finished)
			}
			sum += study.Best.High/study.Best.Rate - 1
		}
		return sum / 10
	}
	if usual, thorough := width(false), width(true); thorough > 0.1 || thorough > 0.8*usual {
		t.Errorf("the intervals are ±%.1f%%, and ±%.1f%% otherwise", 100*thorough, 100*usual)
	}
}

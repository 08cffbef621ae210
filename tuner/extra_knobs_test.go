package tuner_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// A knobbed loader takes every extra knob, and fails the check of those in spoilt.
type knobbed struct {
	*simulate.Loader
	symptoms func(probe.Config) probe.Symptoms
	tensors  int
	spoilt   []string
	checked  []string
	// restart is the price of another value of VARIABLE.
	restart  time.Duration
	variable any
	restarts int
}

func (k *knobbed) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	k.About.Offers = []string{
		probe.PackTensors, probe.WorkerThreads, probe.ReuseMemory, probe.FetchThreads, probe.InOrder,
	}
	if value := request.Config["VARIABLE"]; value != k.variable {
		k.variable, k.restarts = value, k.restarts+1
		k.Sleep(k.restart)
		recorder.Started(k.restart)
	}
	if k.tensors > 0 {
		recorder.Payload(probe.Payload{SharedParts: int64(k.tensors)})
	}
	if k.symptoms != nil {
		recorder.Symptoms(k.symptoms(request.Config))
	}
	found, _ := k.Compare(ctx, request, probe.Plan{})
	recorder.Comparison(found)
	return k.Loader.Run(ctx, request, recorder)
}

func (k *knobbed) Compare(_ context.Context, request probe.Request, _ probe.Plan) (probe.Comparison, error) {
	found := probe.Comparison{Samples: 8, IsShown: true}
	for _, knob := range request.Config.Names() {
		if further := probe.TraitsOf(knob).Extra; further != nil && request.Config[knob] != further.Off {
			k.checked, found.Knobs = append(k.checked, knob), append(found.Knobs, knob)
			if slices.Contains(k.spoilt, knob) {
				found.Faults = append(found.Faults, knob)
			}
		}
	}
	return found, nil
}

// crowded fills four cores, and takes slower times as long unless its pools are bounded.
func crowded(batch time.Duration, slower float64) *knobbed {
	return &knobbed{
		Loader: &simulate.Loader{
			Noise: 0.03, Start: 30 * ms, Can: probe.Abilities{Compare: true, Supply: true},
			Load: func(c probe.Config, _ int) time.Duration {
				factor := max(1, float64(c.Int(probe.Workers))/4)
				if c[probe.WorkerThreads] != 1 && c.Int(probe.Workers) > 1 {
					factor *= slower
				}
				return time.Duration(factor * float64(batch))
			},
			Usage: func(c probe.Config) host.Usage {
				return host.Usage{Cores: min(4, float64(max(1, c.Int(probe.Workers))))}
			},
		},
		symptoms: func(c probe.Config) probe.Symptoms {
			if c[probe.WorkerThreads] == 1 {
				return probe.Symptoms{}
			}
			return probe.Symptoms{PoolShare: 0.7}
		},
	}
}

func furtherOptions(seed uint64, more ...studies.Knob) tuner.Options {
	options := tuner.Options{Definition: studies.Definition{
		Space: append(studies.Space{
			{Name: probe.Workers, Values: probe.Values{0, 1, 2, 3, 4, 6, 8, 16, 32}},
			{Name: probe.Prefetch, Values: probe.Values{2, 4}},
		}, more...),
		Defaults: probe.Config{probe.Workers: 2, probe.Prefetch: 2}, Seed: seed, Host: host.Info{Cores: 4},
	}}
	for _, knob := range more {
		options.Defaults[knob.Name] = knob.Values[0]
	}
	return options
}

func probesWith(k *knobbed, knob string) (count int) {
	for _, request := range k.Runs {
		if _, has := request.Config[knob]; has {
			count++
		}
	}
	return count
}

func TestAKnobThatTheSignsCallForIsKeptCheckedAndCredited(t *testing.T) {
	for seed := range uint64(20) {
		loader, options := crowded(50*ms, 6), furtherOptions(seed)
		options.Storage = goptuna.NewInMemoryStorage()
		tuned := tune(t, loader, options)
		stored, err := tuner.Load(options.Storage, "study")
		if err != nil {
			t.Fatal(err)
		}
		for _, study := range []*studies.Study{tuned, stored} {
			best := study.Best.Config
			if best[probe.WorkerThreads] != 1 || best.Int(probe.Workers) < 4 || !study.GainConfirmed ||
				study.SameTraining.Except != nil || !slices.Contains(loader.checked, probe.WorkerThreads) {
				t.Fatalf("seed %d: %s, %+v, after the checks %q", seed, best, study.SameTraining, loader.checked)
			}
			if first := study.Contributions[0]; first.Knob != probe.WorkerThreads || first.Gain < 5 || first.Gain > 7 {
				t.Errorf("seed %d: %+v", seed, study.Contributions)
			}
		}
		if count := probesWith(loader, probe.PackTensors) + probesWith(loader, probe.ReuseMemory); count > 0 {
			t.Errorf("seed %d: %d probes went to knobs without a sign", seed, count)
		}
	}
}

func TestAKnobThatGainsNothingLeavesNoTraceInTheAnswer(t *testing.T) {
	for seed := range uint64(40) {
		loader := crowded(50*ms, 1)
		study := tune(t, loader, furtherOptions(seed))
		if count := probesWith(loader, probe.WorkerThreads); len(study.Best.Config) != 2 || count < 1 || count > 3 {
			t.Errorf("seed %d: %s, after %d probes of it", seed, study.Best.Config, count)
		}
	}
}

// Two workers deliver just what the loop can take in, so neither more of them nor packing gains alone.
func TestAKnobThatSavesCPUTimeIsTriedWithWorkersToUseIt(t *testing.T) {
	for seed := range uint64(20) {
		isPacked := func(c probe.Config) bool { return c[probe.PackTensors] == true }
		loader := &knobbed{Loader: &simulate.Loader{
			Noise: 0.03, Start: 30 * ms, Can: probe.Abilities{Compare: true},
			Load: func(c probe.Config, _ int) time.Duration {
				if isPacked(c) {
					return 100 * ms
				}
				return max(100*ms, 50*ms*time.Duration(c.Int(probe.Workers)))
			},
			Usage: func(c probe.Config) host.Usage {
				if isPacked(c) {
					return host.Usage{Cores: 0.1 * float64(c.Int(probe.Workers))}
				}
				return host.Usage{Cores: 1.5}
			},
		}, tensors: 100}
		if best := tune(t, loader, furtherOptions(seed)).Best.Config; !isPacked(best) || best.Int(probe.Workers) < 16 {
			t.Errorf("seed %d: %s", seed, best)
		}
	}
}

// Close tryouts take many probes, and must not use up a short search before the one probe that gains most.
func TestCostlySendingIsTriedWithoutWorkersBeforeAnyFurtherKnob(t *testing.T) {
	for seed := range uint64(20) {
		loader := &knobbed{Loader: &simulate.Loader{
			Noise: 0.03, Start: 250 * ms, Can: probe.Abilities{Compare: true},
			Load: func(c probe.Config, _ int) time.Duration {
				if c.InProcess() {
					return 5 * ms
				}
				return time.Duration(c.Int(probe.Workers)) * (80*ms - 6*ms*time.Duration(len(c)))
			},
			Usage: func(probe.Config) host.Usage { return host.Usage{Cores: 4} },
		}, tensors: 150, symptoms: func(probe.Config) probe.Symptoms {
			return probe.Symptoms{PoolShare: 0.6, KernelShare: 0.3}
		}}
		options := furtherOptions(seed)
		options.Budget = 15 * time.Second
		if best := tune(t, loader, options).Best.Config; !best.InProcess() {
			t.Errorf("seed %d: %s", seed, best)
		}
	}
}

func TestAKnobThatChangesTheSamplesIsNeverTheAnswer(t *testing.T) {
	loader := crowded(50*ms, 6)
	loader.spoilt = []string{probe.WorkerThreads}
	if study := tune(t, loader, furtherOptions(1)); study.Best.Config[probe.WorkerThreads] != nil ||
		!warned(study, equivalence.KnobChangesSamples) {
		t.Errorf("%s, with %v", study.Best.Config, study.Warnings)
	}
}

func TestASlowStepGetsTheKnobThatFeedsIt(t *testing.T) {
	for seed := range uint64(10) {
		loader := crowded(300*ms, 8)
		loader.Step = func(int) time.Duration { return 200 * ms }
		study := tune(t, loader, furtherOptions(seed))
		if study.Best.Config[probe.WorkerThreads] != 1 || study.Best.WaitShare > 0.05 || !study.GainConfirmed {
			t.Errorf("seed %d: %s waits %.2f of the time", seed, study.Best.Config, study.Best.WaitShare)
		}
	}
}

func remote() *knobbed {
	return &knobbed{Loader: &simulate.Loader{
		Noise: 0.03, Start: 30 * ms, Can: probe.Abilities{Compare: true, Supply: true},
		Load: func(c probe.Config, _ int) time.Duration {
			threads := max(1, c.Int(probe.FetchThreads))
			return 20 * ms * time.Duration((32+threads-1)/threads)
		},
		Usage: func(probe.Config) host.Usage { return host.Usage{Cores: 0.2} },
	}}
}

var (
	batchOf32   = studies.Knob{Name: probe.BatchSize, Values: probe.Values{32}}
	manyThreads = studies.Knob{Name: probe.FetchThreads, Values: probe.Values{1, 2, 4, 8, 16, 32}}
)

func TestThreadsAreOnlySuggestedUntilTheyAreAskedFor(t *testing.T) {
	loader := remote()
	study := tune(t, loader, furtherOptions(1, batchOf32))
	if found := study.Suggestions; len(found) != 1 || found[0].Knob != probe.FetchThreads || found[0].Gain < 3 ||
		probesWith(loader, probe.FetchThreads) != 1 || len(study.Best.Config) != 3 {
		t.Errorf("%s, and %+v", study.Best.Config, found)
	}
	for _, step := range []time.Duration{0, 100 * ms} {
		options := furtherOptions(1, batchOf32, manyThreads)
		options.Step = step
		asked := tune(t, remote(), options)
		if asked.Best.Config.Int(probe.FetchThreads) < 16 || step > 0 && asked.Best.Config.Int(probe.Workers) > 2 ||
			!warned(asked, advice.ChangesTraining) || asked.Suggestions != nil {
			t.Errorf("with a step of %s: %s, with %v", step, asked.Best.Config, asked.Warnings)
		}
		unsafe := remote()
		unsafe.spoilt = []string{probe.FetchThreads}
		if study := tune(t, unsafe, options); study.Best.Config[probe.FetchThreads] != 1 ||
			!warned(study, equivalence.SharedState) {
			t.Errorf("with a step of %s, unsafe in threads: %s, with %v", step, study.Best.Config, study.Warnings)
		}
	}
}

func TestOvertakingIsSuggestedBehindStragglers(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	loader := &knobbed{Loader: &simulate.Loader{Start: 30 * ms, Can: probe.Abilities{Profile: true},
		Load: func(c probe.Config, _ int) time.Duration {
			if c[probe.InOrder] == false { // the simulated queues cannot overtake, so the stalls are spread
				return 30 * ms
			}
			if rng.IntN(40) == 0 {
				return 600 * ms
			}
			return 15 * ms
		}}}
	study := tune(t, loader, furtherOptions(1))
	if found := study.Suggestions; len(found) != 1 || found[0].Knob != probe.InOrder || len(study.Best.Config) != 2 {
		t.Errorf("%s, and %+v", study.Best.Config, found)
	}
}

func TestEachValueOfAVariableIsTriedWithFewRestarts(t *testing.T) {
	for seed := range uint64(20) {
		loader := &knobbed{restart: 6 * time.Second,
			Loader: &simulate.Loader{Noise: 0.03, Start: 30 * ms, Load: func(c probe.Config, _ int) time.Duration {
				return map[any]time.Duration{
					nil: 60 * ms, 1: 70 * ms, 2: 20 * ms, 4: 50 * ms,
				}[c["VARIABLE"]] * time.Duration(max(4, c.Int(probe.Workers))) / 4
			}}}
		options := furtherOptions(seed, studies.Knob{Name: "VARIABLE", Values: probe.Values{nil, 1, 2, 4}})
		options.Variables, options.Elapsed = []string{"VARIABLE"}, loader.restart
		study := tune(t, loader, options)
		if study.Best.Config["VARIABLE"] != 2 || !study.GainConfirmed || loader.restarts > 11 ||
			loader.Now() > tuner.DefaultBudget+time.Second {
			t.Errorf("seed %d: %s after %d restarts in %d trials and %s", seed, study.Best.Config, loader.restarts,
				len(study.Trials), loader.Now())
		}
	}
}

func TestSlowBatchesLeaveTimeToSuggestThreads(t *testing.T) {
	loader := &knobbed{Loader: &simulate.Loader{Start: 100 * ms, Can: probe.Abilities{Profile: true},
		Load: func(c probe.Config, _ int) time.Duration {
			return 2500 * ms / time.Duration(max(1, c.Int(probe.FetchThreads)))
		},
		Usage: func(probe.Config) host.Usage { return host.Usage{Cores: 0.02} },
	}}
	study := tune(t, loader, tuner.Options{Definition: studies.Definition{
		Space: studies.Space{
			{Name: probe.Workers, Values: probe.Values{2, 4}},
			{Name: probe.Prefetch, Values: probe.Values{1, 2, 4, 8}}, batchOf32,
		},
		Defaults: probe.Config{probe.Workers: 2, probe.Prefetch: 2, probe.BatchSize: 32}, Seed: 1,
		Host: host.Info{Cores: 4},
	}})
	if len(study.Suggestions) != 1 || !study.GainConfirmed || loader.Now() > tuner.DefaultBudget+3*time.Second {
		t.Errorf("after %s: gain %+v, and %+v", loader.Now(), study.Gain, study.Suggestions)
	}
}

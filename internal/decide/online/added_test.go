package online

import (
	"math"
	"slices"
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
)

var allAdded = []string{probe.PackTensors, probe.WorkerThreads, probe.ReuseMemory, probe.FetchThreads}

func TestWorkersThatAreSlowerForWantOfAKnobGetIt(t *testing.T) {
	for _, own := range []Settings{none, two} {
		j := jobOf(simulate.Job{Step: 0.01, CPU: 1})
		j.Load = func(_ float64, config probe.Config) float64 {
			workers := config.Int(probe.Workers)

			if workers > 0 && !j.control.Current.Added.PackTensors {
				return 2
			}
			return 0.1
		}
		if j.run(own, &Bounds{Offers: allAdded, Tensors: 500}, 5000,
			1); j.control.Good.Added != (Added{PackTensors: true}) || j.control.Good.Workers < cores {
			t.Errorf("from %s it tried %v", own, j.tried)
		}
	}
}

// Two workers deliver less than the loop can take in, so at first packing gains nothing.
func TestADroppedKnobIsTriedAgainWithMoreWorkers(t *testing.T) {
	for seed := range uint64(10) {
		j := jobOf(simulate.Job{Step: 0.01, CPU: 0.1, Jitter: 0.05})
		j.Load = func(_ float64, config probe.Config) float64 {
			workers := config.Int(probe.Workers)

			if j.control.Current.Added.PackTensors {
				return 0.2
			}
			return max(0.2, 0.07*float64(workers))
		}
		if j.run(two, &Bounds{Offers: allAdded, Tensors: 500}, 5000, seed); !j.control.Good.Added.PackTensors ||
			j.control.Good.Workers < 16 {
			t.Errorf("seed %d: it tried %v", seed, j.tried)
		}
	}
}

// The workers are ahead, so the loop never waits for a batch that is not ready.
func TestALoopThatIsBusyReceivingGetsPacking(t *testing.T) {
	for receiving, wanted := range map[float64]bool{0.001: false, 0.02: true, 0.2: true} {
		for seed := range uint64(5) {
			j := jobOf(simulate.Job{
				Step: 0.05, Receiving: receiving, CPU: 0.1, Jitter: 0.05, Load: simulate.Constant(0.05),
			})
			j.run(two, &Bounds{Offers: allAdded, Tensors: 500}, 1000, seed)
			if j.control.Good.Added.PackTensors != wanted || !wanted && len(j.tried) > 1 {
				t.Errorf("%v s, seed %d: it tried %v", receiving, seed, j.tried)
			}
		}
	}
}

func TestTheTimeThatAKnobSavesIsCounted(t *testing.T) {
	threads, _ := studies.ParseSpec(probe.FetchThreads, "1..16")
	for knob, specs := range map[string]map[string]studies.Spec{
		probe.PackTensors: nil, probe.FetchThreads: {probe.FetchThreads: threads},
	} {
		newJob := func() *job {
			j := jobOf(simulate.Job{Step: 0.05, CPU: 0.01, Jitter: 0.05, Receiving: 0.1, Load: simulate.Constant(0.05)})
			if knob == probe.FetchThreads {
				j.Receiving, j.Load = 0, func(float64, probe.Config) float64 {
					return 0.8 / float64(max(1, j.control.Current.Added.FetchThreads))
				}
			}
			return j
		}
		j := newJob()
		saved := newJob().run(two, nil, 2000, 1) - j.run(two,
			&Bounds{Offers: []string{knob}, Tensors: 500, Specs: specs}, 2000, 1)
		if saved < 100 || math.Abs(j.control.History.saved/saved-1) > 0.1 {
			t.Errorf("%s saved %.0f s, and is said to have saved %.0f s", knob, saved, j.control.History.saved)
		}
	}
}

func TestAKnobsTrialOutlastsALongCheckWhileTheLoopIsBusyReceiving(t *testing.T) {
	c := NewController(two, two, Bounds{Offers: allAdded, Tensors: 500})
	r := Report{Settings: two, Steady: true, Batches: 10, Samples: 10, Seconds: 1, Wait: 0.9, Load: 1, TypicalLoad: 0.1}
	for range 3 * keptSeconds {
		c.Observe(r, func() Headroom { return Headroom{Cores: cores} })
	}
	if !c.Wanted.Added.PackTensors {
		t.Errorf("it wants %v", c.Wanted)
	}
}

func TestAKnobThatFailedAnAuditIsNotTriedAgain(t *testing.T) {
	for _, hasFailed := range []bool{true, false} {
		c := NewController(two, two, Bounds{Offers: []string{probe.PackTensors}, Tensors: 500})
		if tried := c.withKnob(Report{}, cores); hasFailed {
			c.Lost(tried, two)
		}
		c.Current = SettingsOf(16, 2)
		if isTried := c.withKnob(Report{}, cores).Added.PackTensors; isTried == hasFailed {
			t.Errorf("failed: %v, tried with more workers: %v", hasFailed, isTried)
		}
	}
}

func TestAKnobThatGainsNothingIsTriedOnce(t *testing.T) {
	j := jobOf(simulate.Job{Step: 0.01, CPU: 1, Load: simulate.Constant(0.1)})
	j.run(SettingsOf(cores, 2), &Bounds{Offers: allAdded, Tensors: 500}, 20_000, 1)
	if with := slices.DeleteFunc(slices.Clone(j.tried), func(s Settings) bool {
		return s.Added == Added{}
	}); len(with) != 1 || j.control.Good.Added != (Added{}) {
		t.Errorf("it tried %v", j.tried)
	}
}

func TestThreadsComeOnlyWhenAskedFor(t *testing.T) {
	spec, _ := studies.ParseSpec(probe.FetchThreads, "1..16")
	for wanted, specs := range map[int]map[string]studies.Spec{0: nil, 16: {probe.FetchThreads: spec}} {
		j := jobOf(simulate.Job{Step: 0.1, CPU: 0.01})
		j.Load = func(float64, probe.Config) float64 {
			return 1.6 / float64(max(1, j.control.Current.Added.FetchThreads))
		}
		if j.run(two, &Bounds{Offers: allAdded, Specs: specs}, 1000, 1); j.control.Good.Added.FetchThreads != wanted {
			t.Errorf("for %d threads it tried %v", wanted, j.tried)
		}
	}
}

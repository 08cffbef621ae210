package tuner_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// withDistinct is a loader of whose first 64 samples for each worker so many are distinct.
func withDistinct(distinct func(workers, samples int) int) *simulate.Loader {
	loader := onCores(16)
	loader.Fingerprints = func(request probe.Request) probe.Fingerprints {
		workers := max(1, request.Config.Int(probe.Workers))
		samples := 64 * workers
		if request.Audit {
			samples = 4096
		}
		return probe.Fingerprints{Samples: samples, Distinct: distinct(workers, samples)}
	}
	return loader
}

func TestWorkersThatRepeatEachOtherAreNeverTheAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		distinct func(workers, samples int) int
		want     int
	}{
		"unsharded": {func(workers, samples int) int { return samples / workers }, 1},
		"four shards, handed out twice": {func(workers, samples int) int {
			return samples / workers * min(workers, 4)
		}, 4},
		"constant data": {func(int, int) int { return 1 }, 16},
		"a short cycle": {func(_, samples int) int { return min(samples, 100) }, 16},
	} {
		for _, baseline := range []int{0, 8} {
			o := options(16, 1)
			o.Defaults[probe.Workers] = baseline
			study := tune(t, withDistinct(c.distinct), o)
			if got := max(1, study.Best.Config.Int(probe.Workers)); got != c.want ||
				warned(study, equivalence.DuplicateSamples) != (c.want < 16) {
				t.Errorf("%s, from %d workers: the answer is %s, with warnings %v", name, baseline, study.Best.Config,
					study.Warnings)
			}
		}
	}
	o := options(16, 1)
	o.Space[0].Values = probe.Values{4, 8}
	if _, err := tuner.Tune(t.Context(), withDistinct(func(workers, samples int) int { return samples / workers }),
		o); !errors.Is(err, tuner.ErrNoAnswer) || !strings.Contains(err.Error(), "duplicate_samples") {
		t.Errorf("when every allowed count repeats: %v", err)
	}
}

func TestWorkersAreCappedAtTheShards(t *testing.T) {
	loader, o := onCores(16), options(16, 1)
	loader.About.Shards, o.Defaults[probe.Workers] = 3, 8
	study := tune(t, loader, o)
	over := count(study.Trials, func(t studies.Trial) bool {
		return t.Phase == studies.PhaseSearch && t.Config.Int(probe.Workers) > 3
	})
	if study.Best.Config.Int(probe.Workers) != 3 || over > 0 || !warned(study, equivalence.TooFewShards) {
		t.Errorf("the answer is %s after %d trials with more, with warnings %v", study.Best.Config, over,
			study.Warnings)
	}
}

func TestASmallerBufferIsFlaggedUnlessItOnlyReads(t *testing.T) {
	for _, reads := range []bool{false, true} {
		o := options(4, 1)
		o.Space[2].Values, o.ReadBuffer = probe.Values{16}, reads
		o.Space, o.Defaults[probe.BufferSize] =
			append(o.Space, studies.Knob{Name: probe.BufferSize, Values: probe.Values{10}}), 1000
		if study := tune(t, onCores(4), o); warned(study, advice.ChangesTraining) == reads {
			t.Errorf("a read buffer: %v, with warnings %v", reads, study.Warnings)
		}
	}
}

func TestMaxRequestsBoundsAStudyAndItsResume(t *testing.T) {
	for _, most := range []int64{40, 400, 4000} {
		loader, o := onCores(4), options(4, 1)
		loader.Requests, o.MaxRequests, o.Storage = true, most, database(t)
		tune(t, loader, o)
		if study := tune(t, loader, o); study.Traffic.Requests > most || study.Traffic.Requests == 0 ||
			most > 40 && !study.GainConfirmed {
			t.Errorf("%d of %d requests, for %+v", study.Traffic.Requests, most, study.Best)
		}
	}
}

func TestAKnobThatChangesTheSamplesIsWarnedOf(t *testing.T) {
	for knob, changes := range map[string]bool{"in_order": true, "drop_last": true, probe.PinMemory: false} {
		o := options(4, 1)
		o.Space, o.Defaults = studies.Space{{Name: knob, Values: probe.Values{false}}}, probe.Config{knob: true}
		if study := tune(t, onCores(4), o); warned(study, advice.ChangesTraining) != changes {
			t.Errorf("%s: the warnings are %v", knob, study.Warnings)
		}
	}
}

package probe_test

import (
	"context"
	"errors"
	"iter"
	"math"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

const ms = time.Millisecond

var quick = probe.Plan{MinWindow: 250 * ms, MaxWindow: time.Second, Precision: 0.05}

func config(workers, prefetch, batchSize int) probe.Config {
	return probe.Config{probe.Workers: workers, probe.Prefetch: prefetch, probe.BatchSize: batchSize}
}

func measure(t *testing.T, objective probe.Objective, c probe.Config, plan probe.Plan) probe.Measurement {
	t.Helper()
	m, err := probe.Measure(t.Context(), objective, probe.Request{Config: c}, plan)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func near(t interface {
	Helper()
	Errorf(string, ...any)
}, what string, got, want, tolerance float64,
) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s is %.4g, want %.4g within %.0f%%", what, got, want, 100*tolerance)
	}
}

func TestRateIsTheLesserOfLoaderAndStepForAnyBurst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		workers, prefetch := rapid.IntRange(1, 32).Draw(t, "workers"), rapid.IntRange(2, 8).Draw(t, "prefetch")
		load := time.Duration(rapid.IntRange(5, 900).Draw(t, "load")) * ms
		step := time.Duration(rapid.IntRange(0, 40).Draw(t, "step")) * ms
		loader := &simulate.Loader{Load: simulate.PerSample(load), Start: 3 * time.Second}
		m, err := probe.Measure(context.Background(), loader,
			probe.Request{Config: config(workers, prefetch, 1), Step: step}, quick)
		if err != nil {
			t.Fatal(err)
		}
		near(t, "the rate", m.Rate, min(float64(workers)/load.Seconds(), 1/step.Seconds()), 0.01)
		near(t, "the first batch", m.FirstBatchSeconds, 3+load.Seconds(), 0.001)
	})
}

func TestThePileBehindASlowFirstStepIsNotThroughput(t *testing.T) {
	compile := func(batch int) time.Duration {
		if batch == 0 {
			return 20 * time.Second
		}
		return 10 * ms
	}
	for _, load := range []time.Duration{60 * ms, 100 * ms, 400 * ms} {
		loader := &simulate.Loader{Load: simulate.PerSample(load), Step: compile}
		near(t, "the rate", measure(t, loader, config(4, 8, 1), quick).Rate, 4/load.Seconds(), 0.05)
	}
}

func TestWhatWasReadAheadBeforeTheFirstBatchIsNotThroughput(t *testing.T) {
	const supply, readAhead, batchSize = 9 * ms, 1000, 8
	for _, handover := range []time.Duration{1 * ms, 3 * ms, 5 * ms} {
		draining := int(readAhead / batchSize * supply / (supply - handover))
		loader := &simulate.Loader{Start: 3 * time.Second, Load: func(_ probe.Config, batch int) time.Duration {
			if batch < draining {
				return handover
			}
			return supply
		}}
		c := config(1, 4, batchSize)
		c[probe.ReadAhead] = readAhead
		for _, plan := range []probe.Plan{quick, probe.ReportPlan(100 * ms), probe.ReportPlan(20 * ms)} {
			near(t, "the rate", measure(t, loader, c, plan).Rate, batchSize/supply.Seconds(), 0.05)
		}
		hurried := quick
		hurried.Limit = loader.Start + time.Duration(draining)*handover/2
		if m := measure(t, loader, c, hurried); !m.CutShort {
			t.Errorf("a probe that ran out of time within the read-ahead passes %.0f samples/s off as steady", m.Rate)
		}
	}
}

func TestAReadAheadThatHadNoTimeToFillCostsNoTime(t *testing.T) {
	c, loader := config(0, 2, 1), &simulate.Loader{Load: simulate.PerSample(10 * ms)}
	c[probe.ReadAhead] = 1000
	if measure(t, loader, c, quick); loader.Now() > quick.MaxWindow {
		t.Errorf("the probe took %v", loader.Now())
	}
}

func TestARateThatDriftsIsMeasuredAfterItSettles(t *testing.T) {
	contended := func(batch int) time.Duration {
		if batch < 60 {
			return 34 * ms
		}
		return 11 * ms
	}
	m := measure(t, &simulate.Loader{Load: simulate.PerSample(20 * ms), Step: contended}, config(4, 8, 1),
		probe.ReportPlan(4*time.Second))
	near(t, "the rate", m.Rate, 1/0.011, 0.02)
	near(t, "the rate while filling", m.FillingRate, 1/0.034, 0.1)
}

func TestARateThatNeverSettlesSaysSo(t *testing.T) {
	slowing := func(_ probe.Config, batch int) time.Duration {
		return time.Duration(float64(10*ms) * math.Exp(float64(batch)/100))
	}
	m := measure(t, &simulate.Loader{Load: slowing}, config(0, 1, 1), probe.ReportPlan(2*time.Second))
	if len(m.Warnings) != 1 || m.Warnings[0].Code != probe.NotSteady {
		t.Errorf("the warnings are %v", m.Warnings)
	}
}

func TestAFillingShuffleBufferGivesThreeFigures(t *testing.T) {
	shuffling := func(_ probe.Config, batch int) time.Duration {
		switch {
		case batch == 0:
			return time.Second
		case batch < 200:
			return 20 * ms
		}
		return 10 * ms
	}
	loader := &simulate.Loader{Load: shuffling, About: probe.Loader{FillSamples: 2000}}
	m := measure(t, loader, config(0, 1, 10), probe.ReportPlan(4*time.Second))
	near(t, "the first batch", m.FirstBatchSeconds, 1, 0.001)
	near(t, "the rate while filling", m.FillingRate, 500, 0.05)
	near(t, "the steady rate", m.Rate, 1000, 0.02)
}

func TestARestartIsPaidOnceAnEpochWhereverTheProbeEnds(t *testing.T) {
	for _, batches := range []int{4, 40, 400, 40_000} {
		loader := &simulate.Loader{
			Load: simulate.PerSample(10 * ms), Start: 300 * ms, EpochBatches: batches,
			About: probe.Loader{EpochSamples: batches * 8, RestartsWorkers: true},
		}
		m := measure(t, loader, config(4, 2, 8), quick)
		near(t, "the rate", m.Rate, float64(batches*8)/(0.3+float64(batches)*0.02), 0.01)
		if m.EpochSamples != batches*8 {
			t.Errorf("an epoch of %d batches has %d samples", batches, m.EpochSamples)
		}
	}
}

func TestStallsBetweenShardsCountInFull(t *testing.T) {
	for _, shard := range []int{20, 70, 150, 260} {
		stalling := func(_ probe.Config, batch int) time.Duration {
			if batch%shard == 0 {
				return 605 * ms
			}
			return 5 * ms
		}
		for _, workers := range []int{0, 3} {
			streams := max(1, workers)
			perWorker := func(c probe.Config, batch int) time.Duration { return stalling(c, batch/streams) }
			m := measure(t, &simulate.Loader{Load: perWorker}, config(workers, 2, 1), probe.ReportPlan(4*time.Second))
			near(t, "the rate", m.Rate, float64(shard*streams)/(0.6+0.005*float64(shard)), 0.02)
		}
	}
}

func TestAClearLoserIsDroppedEarly(t *testing.T) {
	plan := probe.Plan{MinWindow: 3 * time.Second, MaxWindow: 3 * time.Second}
	for floor, pruned := range map[float64]bool{90: false, 200: true} {
		plan.Floor = floor
		m := measure(t, &simulate.Loader{Load: simulate.PerSample(10 * ms)}, config(0, 1, 1), plan)
		if m.Pruned != pruned || (m.WindowSeconds < 2) != pruned {
			t.Errorf("at 100/s against a floor of %v: pruned %v after %.1f s", floor, m.Pruned, m.WindowSeconds)
		}
	}
}

func TestWhatTheLibraryOverruledIsRecorded(t *testing.T) {
	loader := &simulate.Loader{Load: simulate.PerSample(ms), About: probe.Loader{Effective: config(2, 2, 8)}}
	m := measure(t, loader, config(16, 2, 8), quick)
	if !m.Effective.Equal(probe.Config{probe.Workers: 2}) || m.Warnings[0].Code != "overruled" {
		t.Errorf("effective %v, warnings %v", m.Effective, m.Warnings)
	}
}

func TestTheLimitEndsAProbeWithWhatItHas(t *testing.T) {
	loader := &simulate.Loader{Load: simulate.PerSample(time.Second)}
	plan := probe.Plan{MinWindow: time.Hour, MaxWindow: time.Hour, Limit: 3500 * ms}
	near(t, "the rate", measure(t, loader, config(0, 1, 1), plan).Rate, 1, 0.001)
	if loader.Now() != plan.Limit {
		t.Errorf("it took %s", loader.Now())
	}
	plan.Limit = 500 * ms
	if _, err := probe.Measure(t.Context(), loader, probe.Request{Config: config(0, 1, 1)}, plan); !errors.Is(err,
		probe.ErrOutOfTime) {
		t.Errorf("with no batch in time the error is %v", err)
	}
}

// paced yields a batch of 4 every 10 ms, and ends or hangs after count.
func paced(count int, hang bool) probe.Pipeline {
	return func(ctx context.Context, _ probe.Config) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			for range count {
				if time.Sleep(10 * ms); !yield(4, nil) {
					return
				}
			}
			if hang {
				<-ctx.Done()
			}
		}
	}
}

func TestAPipelineIsRestartedAndGetsItsStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, err := probe.Measure(t.Context(), paced(3, false), probe.Request{Step: 30 * ms}, quick)
		if err != nil || m.EpochSamples != 12 {
			t.Fatalf("epoch of %d, error %v", m.EpochSamples, err)
		}
		near(t, "the rate", m.Rate, 100, 0.001)
		near(t, "the wait share", m.WaitShare, 0.25, 0.001)
	})
}

func TestSilenceIsATimeoutAndEmptinessACrash(t *testing.T) {
	plan := quick
	plan.StartPatience, plan.Patience = time.Minute, time.Second
	for _, c := range []struct {
		pipeline      probe.Pipeline
		code, message string
	}{
		{paced(0, true), probe.Timeout, "1m0s"},
		{paced(2, true), probe.Timeout, "1s"},
		{paced(0, false), probe.Crashed, "no samples"},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := probe.Measure(t.Context(), c.pipeline, probe.Request{}, plan)
			if failure, ok := errors.AsType[*probe.Failure](err); !ok || failure.Code != c.code ||
				!strings.HasSuffix(failure.Message, c.message) {
				t.Errorf("got %v, want %s: %s", err, c.code, c.message)
			}
		})
	}
}

func TestABufferThatDrainsBeforeTheTimeRunsOutIsNotTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := quick
		plan.Limit = 3 * time.Second
		m, err := probe.Measure(t.Context(), paced(10, true), probe.Request{}, plan)
		if err != nil || m.Rate > 15 || !m.CutShort || m.LongestStallSeconds < 2.5 {
			t.Errorf("40 samples and then nothing for 3 s gave %+v, %v", m, err)
		}
	})
}

func TestAFailureHoldsNoSecret(t *testing.T) {
	loader := &simulate.Loader{Fail: func(probe.Config) error {
		return errors.New("403 for https://store/a.tar?X-Amz-Signature=abcdef")
	}}
	_, err := probe.Measure(t.Context(), loader, probe.Request{}, quick)
	if text := err.Error(); strings.Contains(text, "abcdef") || !strings.Contains(text, "a.tar") {
		t.Errorf("the error is %q", text)
	}
}

func TestRepeatStaysInsideItsBudget(t *testing.T) {
	for budget, want := range map[time.Duration]int{30 * time.Second: 3, 4 * time.Second: 2} {
		loader := &simulate.Loader{Load: simulate.PerSample(10 * ms), Start: 2 * time.Second}
		probes, err := probe.Repeat(t.Context(), loader, probe.Request{Config: config(0, 1, 1)}, budget, time.Minute)
		if err != nil || len(probes) != want || loader.Now() > budget+2010*ms {
			t.Errorf("in %s: %d probes by %s, error %v", budget, len(probes), loader.Now(), err)
		}
	}
}

func TestAProbeWithoutCPUTimeDoesNotLowerTheMean(t *testing.T) {
	probes := []probe.Measurement{{Rate: 10}, {Rate: 10}}
	probes[0].Cores = 2
	if cores := probe.Summarize(nil, probes).Cores; cores != 2 {
		t.Errorf("%v cores", cores)
	}
}

type overALink struct{ *simulate.Loader }

func (l overALink) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	recorder.Supply(50)
	return l.Loader.Run(ctx, request, recorder)
}

func TestAWholeFirstEpochIsNoFasterThanItsLink(t *testing.T) {
	loader := overALink{&simulate.Loader{Load: simulate.PerSample(10 * time.Millisecond), EpochBatches: 60}}
	m, err := probe.Measure(t.Context(), loader, probe.Request{Config: probe.Config{probe.Workers: 0}},
		probe.Plan{MinWindow: time.Second, MaxWindow: time.Second, Limit: 900 * time.Millisecond})
	if err != nil || m.EpochSamples != 60 || m.Rate > 50.01 {
		t.Errorf("%v samples/s, an epoch of %d: %v", m.Rate, m.EpochSamples, err)
	}
}

func TestProbesOfOneRoundProveLittleByAgreeing(t *testing.T) {
	for _, c := range []struct {
		oneRound        bool
		waitShare, high float64
	}{{false, 1, 100}, {true, 0, 100}, {true, 1, 121.65}} {
		m := probe.Measurement{Rate: 100, OneRound: c.oneRound, WaitShare: c.waitShare}
		if high := probe.Summarize(nil, []probe.Measurement{m, m, m}).High; math.Abs(high-c.high) > 0.01 {
			t.Errorf("%+v: the interval ends at %v", c, high)
		}
	}
}

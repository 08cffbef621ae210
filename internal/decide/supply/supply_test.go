package supply

import "testing"

func queuesUpTo(most int) (queues []Queue) {
	for workers := range most + 1 {
		queues = append(queues, Queue{Workers: workers, Prefetch: 2}, Queue{Workers: workers, Prefetch: 8})
	}
	return queues
}

func starved(workers int, step, load, cpu float64) Observation {
	o := Observation{Queue: Queue{Workers: workers, Prefetch: 2}, Period: step + load, Step: step, CPU: cpu}
	if workers > 0 {
		o.Period = load / float64(workers)
	}
	return o
}

func TestTheBestQueue(t *testing.T) {
	for name, c := range map[string]struct {
		seen []Observation
		want int
	}{
		"enough to feed the step, with a margin": {[]Observation{starved(0, 1, 10, 0.1)}, 12},
		"the same, seen with workers":            {[]Observation{starved(2, 1, 10, 0.1)}, 12},
		"no more than the cores":                 {[]Observation{starved(0, 0.01, 10, 10)}, 4},
		"fewer than crowd the cores":             {[]Observation{starved(32, 0.01, 80, 10)}, 4},
		"hardly more than the 8 that fill a link": {
			[]Observation{
				starved(0, 0.1, 10, 0), starved(16, 0.1, 20, 0), starved(24, 0.1, 30, 0), starved(40, 0.1, 50, 0),
			}, 9,
		},
		"none, where receiving costs more than loading": {
			[]Observation{{Queue: Queue{Workers: 2, Prefetch: 2}, Period: 1.5, Step: 1, Receiving: 0.5, Load: 0.1}}, 0,
		},
	} {
		if best := Fit(c.seen, 4).Best(queuesUpTo(40)); best != (Queue{Workers: c.want, Prefetch: 2}) {
			t.Errorf("%s: got %+v", name, best)
		}
	}
}

func TestStragglersCallForADeeperQueue(t *testing.T) {
	model := Fit([]Observation{starved(0, 1, 2, 0)}, 4)
	model.Stragglers = Stragglers{Seconds: 20, PerSample: 0.02, Load: 2, Batch: 1}
	if best := model.Best(queuesUpTo(8)); best.Workers*best.Prefetch < 32 {
		t.Errorf("got %+v", best)
	}
}

func TestAStallAtEachStartCallsForPersistentWorkers(t *testing.T) {
	fresh, lasting := Queue{Workers: 2, Prefetch: 2}, Queue{Workers: 2, Prefetch: 2, Persistent: true}
	for stall, want := range map[float64]Queue{0.01: fresh, 0.5: lasting} {
		seen := Observation{Queue: fresh, Period: 1 + stall, Step: 1, Starting: stall, Load: 1}
		if best := Fit([]Observation{seen}, 4).Best([]Queue{fresh, lasting}); best != want || !seen.IsFed() {
			t.Errorf("with a stall of %g: %+v", stall, best)
		}
	}
}

func TestTheBottleneckIsTheStationThatIsBusy(t *testing.T) {
	for want, o := range map[Station]Observation{
		Step: {Period: 1, Step: 0.95, CPU: 4}, Cores: {Period: 1, Step: 0.5, CPU: 3.6},
		Workers: {Period: 1, Step: 0.5, CPU: 1},
	} {
		if got := o.Bottleneck(4); got != want {
			t.Errorf("%+v: got %d", o, got)
		}
	}
}

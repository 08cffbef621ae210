package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/replay"
	"github.com/feedtune/feedtune/probe"
)

// Families returns the names of the generated families.
func Families() []string {
	names := make([]string, len(families))
	for i, f := range families {
		names[i] = f.name
	}
	return names
}

// Generate returns one instance of a family. Equal arguments give equal landscapes.
func Generate(name string, instance int) (*replay.Landscape, error) {
	index := slices.Index(Families(), name)
	if index < 0 {
		return nil, fmt.Errorf("there is no family %q; choose from %v", name, Families())
	}
	d := dice{rand.New(rand.NewPCG(uint64(index), uint64(instance)))}
	form := families[index].draw(d)
	landscape := &replay.Landscape{
		Format:         replay.Format,
		Name:           fmt.Sprintf("%s-%d", name, instance),
		About:          "generated: " + families[index].about,
		Host:           replay.Host{Cores: math.Exp2(float64(2 + d.IntN(4))), MemoryMiB: 64 << 10},
		Space:          spaceFor(name),
		ProcessStartMS: math.Round(d.between(8500, 14500)),
		NoiseSD:        math.Round(d.between(20, 50)) / 1000,
	}
	roughness := 0.01
	switch name {
	case "noisy":
		landscape.NoiseSD = 0.2
	case "flat":
		roughness = 0
	}
	configs := target.OfLandscape(landscape).Space.Configs()
	values := make([]float64, len(configs))
	for i, config := range configs {
		values[i] = form(settingOf(config)) + roughness*d.NormFloat64()
	}
	top := slices.Index(values, slices.Max(values))
	m := machine{
		dice:      d,
		cores:     landscape.Host.Cores,
		topRate:   max(300, roundOf(configs[top])/d.between(0.08, 0.4)),
		perWorker: d.between(5, 50),
		busyEach:  d.between(0.3, 1),
	}
	m.stepRate = m.topRate * d.between(1.02, 3)
	switch name {
	case "plateau":
		m.stepRate = m.topRate
	case "stragglers":
		m.tailIndex = d.between(1.3, 2)
	case "latency":
		landscape.Host.Cores = math.Exp2(float64(1 + d.IntN(3)))
		m.cores, m.busyEach =
			landscape.Host.Cores, d.between(0.4, 1)*(landscape.Host.Cores-1)/float64(configs[top].Int(probe.Workers))
	}
	for i, config := range configs {
		landscape.Points = append(landscape.Points, m.run(config, m.topRate*math.Exp(values[i]-values[top])))
	}
	return landscape, landscape.Validate()
}

func spaceFor(name string) map[string]probe.Values {
	space := map[string]probe.Values{
		probe.Workers:    {0, 1, 2, 4, 6, 8, 12, 16, 24, 32},
		probe.Prefetch:   {1, 2, 4, 8},
		probe.BatchSize:  {8, 16, 32, 64, 128, 256},
		probe.BufferSize: {1 << 16, 1 << 18, 1 << 20, 1 << 22},
	}
	if name == "latency" {
		space[probe.Workers] = probe.Values{0, 1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128}
	}
	if name == "large" {
		space[probe.Workers] = nil
		for n := range 33 {
			space[probe.Workers] = append(space[probe.Workers], n)
		}
		space[probe.Prefetch] = probe.Values{1, 2, 3, 4, 6, 8}
		space[probe.BatchSize] = probe.Values{8, 16, 24, 32, 48, 64, 128, 256}
		space[probe.BufferSize] = probe.Values{1 << 16, 1 << 17, 1 << 18, 1 << 19, 1 << 20, 1 << 21, 1 << 22}
	}
	return space
}

func settingOf(config probe.Config) setting {
	log := func(knob string) float64 { return max(-0.5, math.Log2(float64(config.Int(knob)))) }
	return setting{log(probe.Workers), log(probe.Prefetch), log(probe.BatchSize), log(probe.BufferSize)}
}

func roundOf(config probe.Config) float64 {
	return float64(max(1, config.Int(probe.Workers)) * config.Int(probe.BatchSize))
}

// A machine turns a rate into batch times. Its busy cores follow the workers and
// not the shape, so they mislead as often as they help.
type machine struct {
	dice
	cores, busyEach   float64
	topRate, stepRate float64
	// perWorker is the milliseconds that each worker adds to the start.
	perWorker float64
	// tailIndex, if set, is that of the Pareto distribution of the waits. Up to 2, their variance has no bound.
	tailIndex float64
}

// run gives bursts of one batch for each worker, whose mean is exactly rate.
func (m machine) run(config probe.Config, rate float64) replay.Point {
	workers := config.Int(probe.Workers)
	burst := max(1, workers)
	step := 1000 * float64(config.Int(probe.BatchSize)) / m.stepRate
	round := 1000 * roundOf(config) / rate
	idle := max(0, round-step*float64(burst))
	waits := m.relativeWaits(round)
	point := replay.Point{
		Config:     config,
		Rate:       rate,
		SteadyFrom: burst,
		StopMS:     float64(min(1, workers)) * (10 + m.perWorker*float64(workers)/4 + round/2),
		Cores:      min(m.cores, m.busyEach*float64(burst)+rate/m.stepRate),
		WaitMS:     make([]float64, burst*(1+len(waits))),
		StepMS:     slices.Repeat([]float64{step}, burst*(1+len(waits))),
	}
	point.WaitMS[0] = 20 + m.perWorker*float64(workers) + round
	for r, wait := range waits {
		point.WaitMS[(1+r)*burst] = idle * wait
	}
	return point
}

// relativeWaits returns the wait in each round of a trace, with a mean of exactly 1.
func (m machine) relativeWaits(roundMS float64) (waits []float64) {
	const leastRounds, mostRounds, traceMS, jitter = 4, 64, 5000, 0.05
	if m.tailIndex == 0 {
		for range leastRounds / 2 {
			swing := max(-0.5, min(0.5, jitter*m.NormFloat64()))
			waits = append(waits, 1+swing, 1-swing)
		}
		return waits
	}
	for range min(mostRounds, max(leastRounds, int(traceMS/roundMS))) {
		waits = append(waits, math.Exp(m.ExpFloat64()/m.tailIndex))
	}
	floats.Scale(float64(len(waits))/floats.Sum(waits), waits)
	return waits
}

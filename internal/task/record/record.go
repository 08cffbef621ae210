// Package record runs every configuration of a target and writes down a landscape.
package record

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/replay"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// MaxPoints is the size of the largest space that is recorded.
const MaxPoints = 20_000

const (
	// repeated is how many configurations are run twice, to learn the noise.
	repeated = 6
	// longestTrace is how many batches a point keeps. Neighbouring ones are merged beyond that.
	longestTrace = 2000
)

// Options says how to record.
type Options struct {
	Name, About                string
	Window, Step, StartTimeout time.Duration
	Seed                       uint64
	// Progress is called after each run.
	Progress func(done, total int, point replay.Point)
}

// Landscape runs the configurations in a random order, so that a drift of the
// machine does not look like the effect of a knob.
func Landscape(ctx context.Context, t *target.Target, options Options) (*replay.Landscape, error) {
	if size := t.Space.Size(); size > MaxPoints {
		return nil,
			fmt.Errorf("the space has %d configurations and the limit is %d; list fewer values", size, MaxPoints)
	}
	landscape := describe(t, options)
	configs := t.Space.Configs()
	landscape.Points = make([]replay.Point, len(configs))
	rng := rand.New(rand.NewPCG(options.Seed, 0))
	order := rng.Perm(len(configs))
	order = append(order, order[:min(repeated, len(order))]...)
	var squares, pairs float64
	for done, i := range order {
		point, processStart, err := run(ctx, t.Objective,
			probe.Request{Config: configs[i], Step: options.Step, Seed: rng.Uint64()}, options)
		if err != nil {
			return nil, err
		}
		if done == 0 {
			landscape.ProcessStartMS = milliseconds(t.StartUp + processStart)
		}
		if first := &landscape.Points[i]; done < len(configs) {
			*first = point
		} else if first.Rate > 0 && point.Rate > 0 {
			squares += math.Pow(math.Log(first.Rate/point.Rate), 2)
			pairs++
		}
		options.Progress(done+1, len(order), point)
	}
	if pairs == 0 && !slices.ContainsFunc(landscape.Points, func(p replay.Point) bool { return p.Rate > 0 }) {
		return nil, errors.New("every configuration failed; `feedtune probe` shows why")
	}
	landscape.NoiseSD = math.Round(1000*math.Sqrt(squares/max(1, 2*pairs))) / 1000
	return landscape, landscape.Validate()
}

func describe(t *target.Target, options Options) *replay.Landscape {
	landscape := &replay.Landscape{
		Format: replay.Format,
		Name:   options.Name,
		About:  options.About,
		Host:   replay.Host{CPU: t.Host.CPU, Cores: t.Host.Cores, MemoryMiB: t.Host.MemoryBytes >> 20},
		Space:  map[string]probe.Values{},
	}
	if len(t.Host.GPUs) > 0 {
		landscape.Host.GPU = t.Host.GPUs[0].Name
	}
	if versioned, ok := t.Objective.(tuner.Versioned); ok {
		landscape.Host.Torch = versioned.Versions()["torch"]
	}
	for _, knob := range t.Space {
		landscape.Space[knob.Name] = knob.Values
	}
	return landscape
}

// run also returns the time before the loader was built, in which a process may have started.
func run(
	ctx context.Context, objective probe.Objective, request probe.Request, options Options,
) (replay.Point, time.Duration, error) {
	now := probe.ClockOf(objective)
	began := now()
	plan := probe.Plan{
		MinWindow: options.Window, MaxWindow: options.Window, StartPatience: options.StartTimeout,
		Patience: options.StartTimeout,
	}
	m, err := probe.Measure(ctx, objective, request, plan)
	took := now() - began
	point := replay.Point{Config: request.Config, WaitMS: []float64{}, StepMS: []float64{}}
	if failure, failed := errors.AsType[*probe.Failure](err); failed {
		point.Failure, point.StopMS = failure.Code, milliseconds(took)
		return point, 0, nil
	}
	if err != nil {
		return point, 0, err
	}
	last := m.Batches[len(m.Batches)-1]
	point.StopMS = milliseconds(max(0, took-m.StartUp-(last.End-m.Batches[0].End)))
	point.Cores = math.Round(100*m.Cores) / 100
	addTrace(&point, m)
	return point, max(0, m.StartUp-m.Batches[0].End-time.Duration(m.FactorySeconds*float64(time.Second))), nil
}

func addTrace(point *replay.Point, m probe.Measurement) {
	merged := max(1, (m.SteadyTo+longestTrace-1)/longestTrace)
	var ended time.Duration
	add := func(batches []probe.Batch) (samples int, took time.Duration) {
		for group := range slices.Chunk(batches, merged) {
			var wait time.Duration
			count := 0
			for _, batch := range group {
				wait, count = wait+batch.Wait, count+batch.Samples
			}
			whole := group[len(group)-1].End - ended
			point.WaitMS = append(point.WaitMS, milliseconds(wait))
			point.StepMS = append(point.StepMS, milliseconds(max(0, whole-wait)))
			point.Samples = append(point.Samples, count)
			ended, samples, took = ended+whole, samples+count, took+whole
		}
		return samples, took
	}
	add(m.Batches[:m.SteadyFrom])
	point.SteadyFrom = len(point.WaitMS)
	samples, took := add(m.Batches[m.SteadyFrom:m.SteadyTo])
	point.Rate = math.Round(100*float64(samples)/took.Seconds()) / 100
	if size := point.Config.Int(probe.BatchSize); slices.Min(point.Samples) == size &&
		slices.Max(point.Samples) == size {
		point.Samples = nil
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

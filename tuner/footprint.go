package tuner

import (
	"math"

	"github.com/feedtune/feedtune/probe"
)

const (
	// indifference is the share of the rate that is given up for a smaller footprint.
	indifference = 0.02
	// busyEnough is the share of the time that GoalCheapest keeps the step busy.
	busyEnough = 0.90
)

// footprint orders configurations by the CPU and memory that they hold, on a log
// scale. Workers count most: each is a process, and the queues and buffers are
// for each worker. A changed batch size counts too, since it changes the training.
func footprint(config, defaults probe.Config) float64 {
	size := func(knob string) float64 { return math.Log(float64(max(1, config.Int(knob)))) }
	total := math.Log1p(float64(config.Int(probe.Workers))) + 0.2*size(probe.BatchSize) + 0.05*size(probe.BufferSize)
	if !config.InProcess() {
		total += 0.2 * size(probe.Prefetch)
	}
	if config[probe.BatchSize] != defaults[probe.BatchSize] {
		total += 0.3
	}
	return total
}

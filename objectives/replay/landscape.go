package replay

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// Format is the latest landscape format that this release reads, and the one it writes.
const Format = 1

// A Landscape is every configuration of a grid, run once, with the time of every batch.
type Landscape struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	About  string `json:"about,omitempty"`
	Host   Host   `json:"host"`
	// Space holds each knob's values, ascending. The first ones are the baseline.
	Space map[string]probe.Values `json:"space"`
	// ProcessStartMS is the price of each fresh process.
	ProcessStartMS float64 `json:"process_start_ms"`
	// NoiseSD is the spread of log(rate) from run to run.
	NoiseSD float64 `json:"noise_sd"`
	Points  []Point `json:"points"`

	knobs []string
	index map[string]*Point
}

// Host is the machine on which a landscape was recorded.
type Host struct {
	CPU       string  `json:"cpu,omitempty"`
	Cores     float64 `json:"cores"`
	GPU       string  `json:"gpu,omitempty"`
	MemoryMiB int64   `json:"memory_mib,omitempty"`
	Torch     string  `json:"torch,omitempty"`
}

// A Point is one run.
type Point struct {
	Config probe.Config `json:"config"`
	// Rate is the truth, for scoring. A replay never reads it.
	Rate float64 `json:"rate"`
	// SteadyFrom is the first batch after start-up. A replay repeats from there.
	SteadyFrom int     `json:"steady_from"`
	StopMS     float64 `json:"stop_ms"`
	Cores      float64 `json:"cores"`
	// For each batch: the time blocked on the loader, then the time in the step.
	WaitMS []float64 `json:"wait_ms"`
	StepMS []float64 `json:"step_ms"`
	// Samples holds each batch's samples, where they are not the config's batch_size.
	Samples []int `json:"samples,omitempty"`
	// Failure is a failure code. Such a point has no batches, and fails after StopMS.
	Failure string `json:"failure,omitempty"`
}

// Knobs returns the names of the knobs in display order.
func (l *Landscape) Knobs() []string {
	return slices.SortedFunc(maps.Keys(l.Space), probe.CompareKnobs)
}

// Baseline returns the first value of every knob.
func (l *Landscape) Baseline() probe.Config {
	config := probe.Config{}
	for knob, values := range l.Space {
		config[knob] = values[0]
	}
	return config
}

// Machine returns the recorded host, for the search to use as it would the real one.
func (l *Landscape) Machine() host.Info {
	info := host.Info{CPU: l.Host.CPU, Cores: l.Host.Cores, MemoryBytes: l.Host.MemoryMiB << 20, GPUs: []host.GPU{}}
	if l.Host.GPU != "" {
		info.GPUs = append(info.GPUs, host.GPU{Name: l.Host.GPU})
	}
	return info
}

// Find returns the run of a configuration, or nil. The landscape must have been validated.
func (l *Landscape) Find(config probe.Config) *Point {
	if point := l.index[l.key(config, false)]; point != nil || !config.InProcess() {
		return point
	}
	return l.index[l.key(config, true)]
}

// key names a configuration. With withoutIdle, it leaves out the knobs that do nothing with 0 workers.
func (l *Landscape) key(config probe.Config, withoutIdle bool) string {
	var key []byte
	for _, knob := range l.knobs {
		if !withoutIdle || !(probe.Config{probe.Workers: 0}).IsIdle(knob) {
			key = fmt.Appendf(key, "%#v", config[knob])
		}
		key = append(key, ',')
	}
	return string(key)
}

// Encode returns the landscape as JSON.
func (l *Landscape) Encode() ([]byte, error) {
	data, err := json.Marshal(l)
	return append(data, '\n'), err
}

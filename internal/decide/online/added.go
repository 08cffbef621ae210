package online

import (
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// Added holds the knobs that the agent gives a loader. A zero is off.
type Added struct {
	FetchThreads  int  `json:"fetch_threads,omitempty"`
	WorkerThreads int  `json:"worker_threads,omitempty"`
	PackTensors   bool `json:"pack_tensors,omitempty"`
	ReuseMemory   bool `json:"reuse_memory,omitempty"`
	Persistent    bool `json:"persistent_workers,omitempty"`
}

// knobs leaves out what does not change the time of a load.
func (a Added) knobs() Added {
	a.Persistent = false
	return a
}

// Config has those that are on.
func (a Added) Config() (config probe.Config) {
	text, _ := json.Marshal(a) // of plain values, here and below
	_ = json.Unmarshal(text, &config)
	return config
}

func (a Added) with(knob string, value any) Added {
	text, _ := json.Marshal(probe.Config{knob: value})
	_ = json.Unmarshal(text, &a)
	return a
}

// symptomsOf is for a loader that has had those reports.
func (c *Controller) symptomsOf(seen Report, cores float64) probe.Symptoms {
	return probe.Symptoms{
		Tensors: c.bounds.Tensors, ReceivingShare: seen.observation().Receiving / seen.period(),
		PoolShare: seen.PoolCPU / max(instant, seen.CPU), KernelShare: seen.KernelCPU / max(instant, seen.CPU),
		Computes: probe.Computes(seen.CPU/max(instant, seen.Seconds), min(cores, float64(seen.Settings.Workers)),
			float64(seen.Batches)/max(instant, seen.Seconds)),
	}
}

// valueToTry returns nil for a knob that the user has ruled out, or for which there is no cause.
func (c *Controller) valueToTry(knob probe.Traits, seen Report, cores float64) any {
	spec, isAsked := c.bounds.Specs[knob.Name]
	switch {
	case knob.Name == probe.FetchThreads && isAsked && seen.CPU < seen.Load/2:
		return slices.MaxFunc(spec.Values(), func(a, b any) int { return a.(int) - b.(int) })
	case knob.Searched != probe.WhenDiagnosed || c.Current.Workers == 0:
	case isAsked && !spec.Allows(knob.Extra.On):
		return spec.Values()[len(spec.Values())-1]
	case isAsked || knob.Extra.IsShownBy(c.symptomsOf(seen, cores)):
		return knob.Extra.On
	}
	return nil
}

// forgetTries gives the knobs another, except those that have failed an audit.
func (c *Controller) forgetTries() {
	maps.DeleteFunc(c.triedWith, func(_ string, workers int) bool { return workers < math.MaxInt })
}

// withKnob returns the current settings with the next knob that is worth a try, or as they are.
// One that was dropped has another try with more workers, since too few may have hidden its gain.
func (c *Controller) withKnob(seen Report, cores float64) Settings {
	next := c.Current
	for _, knob := range probe.ExtraKnobs() {
		_, isOn := next.Added.Config()[knob.Name]
		workers, wasTried := c.triedWith[knob.Name]
		if isOn || next.Added.Persistent || !knob.IsAdded() || !slices.Contains(c.bounds.Offers, knob.Name) ||
			wasTried && next.Workers <= workers {
			continue
		}
		if value := c.valueToTry(knob, seen, cores); value != nil && value != knob.Extra.Off {
			next.Added, c.triedWith[knob.Name] = next.Added.with(knob.Name, value), next.Workers
			break
		}
	}
	return next
}

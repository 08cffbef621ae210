package search

import "github.com/feedtune/feedtune/probe"

const (
	// regroupingCost counts against other batches than the baseline's, since they change the training.
	regroupingCost = 0.3
)

var knownKnobs = probe.KnownKnobs()

// Footprint orders configurations by the CPU and memory that they hold, on a log scale.
func Footprint(config, baseline probe.Config) float64 {
	var always, ofWorkers, ofChanges float64
	for _, knob := range knownKnobs {
		switch {
		case knob.Cost == nil || config.IsIdle(knob.Name):
		case knob.NeedsWorkers:
			ofWorkers += knob.Cost(config.Int(knob.Name))
		default:
			always += knob.Cost(config.Int(knob.Name))
		}
		if knob.Changes == probe.ChangesBatches && config[knob.Name] != baseline[knob.Name] {
			ofChanges += regroupingCost
		}
	}
	return always + ofWorkers + ofChanges
}

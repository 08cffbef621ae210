package online

import (
	"slices"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// Unless the user says otherwise, these are the most.
const usualMostWorkers, usualMostPrefetch = 128, 16

// Bounds are what the user and the data allow.
type Bounds struct {
	// Specs holds the ranges that the user gave.
	Specs map[string]studies.Spec
	// EpochBatches is 0 if it is not known.
	EpochBatches int
	// Offers names the extra knobs that the loader takes. Tensors is how many a batch has.
	Offers  []string
	Tensors int
	// A Stream's workers run as far ahead as they can. FixedWorkers leaves only the extra knobs.
	Stream, FixedWorkers bool
	// CanPersist says that lasting workers can stand in for those that the job starts for each pass.
	CanPersist bool

	own Settings
}

// isPossible reports whether the agent can give a loader that value. The job's own workers stay: they can
// take turns, or each can have as many of ours as the others.
func (b Bounds) isPossible(knob string, value int) bool {
	lanes := b.own.Workers
	if knob == probe.Prefetch {
		return !b.Stream || value == b.own.Prefetch
	}
	return value == lanes || !b.FixedWorkers && (lanes == 0 || value > 0 && (value < lanes || value%lanes == 0))
}

func (b Bounds) allows(knob string, value int) bool {
	if !b.isPossible(knob, value) {
		return false
	}
	if spec, given := b.Specs[knob]; given {
		return spec.Allows(value)
	}
	return value <= map[string]int{probe.Workers: usualMostWorkers, probe.Prefetch: usualMostPrefetch}[knob]
}

// nearest returns the least value from wanted on that is allowed, or else the greatest, or -1.
func (b Bounds) nearest(knob string, wanted int) int {
	found := -1
	for value, most := 0, probe.TraitsOf(knob).Max; value <= most && found < wanted; value++ {
		if b.allows(knob, value) {
			found = value
		}
	}
	return found
}

// candidates returns the current settings, and then those that may follow them, the smallest first.
func (b Bounds) candidates(current Settings, most int) []Settings {
	all := []Settings{current}
	if b.CanPersist { // its few batches are all loaded at the start, so each gets a worker
		persistent := b.own
		persistent.Added.Persistent = true
		for workers := b.own.Workers; workers <= b.EpochBatches; workers++ {
			if spec, given := b.Specs[probe.Workers]; !given || spec.Allows(workers) {
				persistent.Workers = workers
			}
		}
		if all = append(all, b.own, persistent); current.Added.Persistent {
			return all
		}
	}
	most = max(most, b.nearest(probe.Workers, current.Workers+1))
	if b.EpochBatches > 0 { // the job loads the first batch of a pass itself, so one batch needs no worker
		most = min(most, max(b.own.Workers, b.EpochBatches*min(1, b.EpochBatches-1)))
	}
	var depths []int
	for depth := max(usualPrefetch, b.own.Prefetch); depth <= max(usualMostPrefetch, 2*current.Prefetch); depth *= 2 {
		depths = append(depths, b.nearest(probe.Prefetch, depth))
	}
	depths = slices.Compact(depths)
	for workers := range most + 1 {
		for _, depth := range depths {
			holdsPass := b.EpochBatches > 0 && depth > depths[0] && workers*depth/2 >= b.EpochBatches // half would do
			if workers == b.own.Workers && depth == b.own.Prefetch ||
				b.allows(probe.Workers, workers) && depth > 0 && !holdsPass {
				all = append(all, current.with(workers, depth))
			}
		}
	}
	return all
}

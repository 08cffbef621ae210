package agent

import (
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// A merger turns the batches of all ranks into those of the whole job.
type merger interface {
	add(rank int, batch probe.Batch)
	next() (batch probe.Batch, ready bool)
}

func newMerger(ranks int, lockstep bool) merger {
	if lockstep {
		return make(lockstepMerger, ranks)
	}
	return &independentMerger{waiting: make([][]probe.Batch, ranks)}
}

// A lockstepMerger merges ranks that train together: their nth batches are one step.
type lockstepMerger [][]probe.Batch

func (m lockstepMerger) add(rank int, batch probe.Batch) { m[rank] = append(m[rank], batch) }

func (m lockstepMerger) next() (probe.Batch, bool) {
	if slices.ContainsFunc(m, func(waiting []probe.Batch) bool { return len(waiting) == 0 }) {
		return probe.Batch{}, false
	}
	step := m[0][0]
	for rank := range m {
		if rank > 0 {
			step.Samples += m[rank][0].Samples
			// The job waits for its last rank.
			step.End, step.Wait = max(step.End, m[rank][0].End), max(step.Wait, m[rank][0].Wait)
		}
		m[rank] = m[rank][1:]
	}
	return step, true
}

// An independentMerger merges ranks that each keep their own pace. Another rank's batch is
// spread evenly over the time that it took.
type independentMerger struct {
	waiting [][]probe.Batch
	// until is the time up to which the samples have been handed on.
	until time.Duration
}

func (m *independentMerger) add(rank int, batch probe.Batch) {
	m.waiting[rank] = append(m.waiting[rank], batch)
}

func (m *independentMerger) next() (probe.Batch, bool) {
	if slices.ContainsFunc(m.waiting, func(w []probe.Batch) bool {
		return len(w) == 0 || w[len(w)-1].End < m.waiting[0][0].End
	}) {
		return probe.Batch{}, false
	}
	merged := m.waiting[0][0]
	m.waiting[0] = m.waiting[0][1:]
	for rank := 1; rank < len(m.waiting); rank++ {
		others, from := m.waiting[rank], m.until
		for ; len(others) > 0 && others[0].End <= merged.End; others = others[1:] {
			merged.Samples, from = merged.Samples+others[0].Samples, others[0].End
		}
		if len(others) > 0 {
			part := int(float64(others[0].Samples) * float64(merged.End-from) / float64(others[0].End-from))
			merged.Samples, others[0].Samples = merged.Samples+part, others[0].Samples-part
		}
		m.waiting[rank] = others
	}
	m.until = merged.End
	return merged, true
}

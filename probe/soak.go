package probe

import (
	"math"
	"time"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/host"
)

const (
	// A soak keeps about this many events and readings, however long it is.
	soakEvents, soakReadings = 4096, 200
	// leastFall is the share of the rate whose loss is worth a warning.
	leastFall = 0.05
)

// A Soak is what a long probe shows that a short one cannot.
type Soak struct {
	Seconds float64 `json:"seconds"`
	// EarlyRate is from the second quarter of the batches' time, and LateRate from the last.
	EarlyRate float64 `json:"early_samples_per_second"`
	LateRate  float64 `json:"late_samples_per_second"`
	// Falling says that the loss between them is over 5%, and beyond the noise.
	Falling bool     `json:"falling"`
	Growing []Growth `json:"growing"`
}

// A Growth is a resource whose use rose to the end of a soak.
type Growth struct {
	Resource  host.Resource `json:"resource"`
	PerSecond float64       `json:"per_second"`
	// RunsOutSeconds is the age of the job at which it would reach its limit at that pace.
	RunsOutSeconds float64 `json:"runs_out_seconds"`
}

// gatherForSoak merges a batch into the last one while that is short.
func (r *Recorder) gatherForSoak(batch Batch) {
	n := len(r.batches)
	if n < 2 || r.batches[n-1].End-r.batches[n-2].End >= r.plan.Soak/soakEvents {
		r.batches = append(r.batches, batch)
		return
	}
	last := &r.batches[n-1]
	*last = Batch{
		End: batch.End, Wait: last.Wait + batch.Wait, Samples: last.Samples + batch.Samples,
		NewEpoch: last.NewEpoch || batch.NewEpoch,
	}
}

// soakOf leaves out the first quarter, in which queues, buffers and caches fill.
func soakOf(batches []Batch, round int, history []reading) *Soak {
	soak := &Soak{Seconds: (batches[len(batches)-1].End - batches[0].End).Seconds(), Growing: []Growth{}}
	edges := roundEdges(round-1, len(batches), round)
	quarter := func(n int) (rate float64, paces []float64) {
		var within []int
		for _, edge := range edges {
			if at := 4 * (batches[edge].End - batches[0].End).Seconds() / soak.Seconds; at >= float64(n) &&
				at <= float64(n+1) {
				within = append(within, edge)
			}
		}
		if len(within) < 2 {
			return 0, nil
		}
		return span(batches, within[0], within[len(within)-1]).rate(), logPaces(batches, thin(within))
	}
	var early, late []float64
	soak.EarlyRate, early = quarter(1)
	soak.LateRate, late = quarter(3)
	if min(len(early), len(late)) > 1 {
		soak.Falling = soak.LateRate < (1-leastFall)*soak.EarlyRate && stats.DifferenceInterval(late, early).Low > 0
	}
	for _, resource := range host.AllResources() {
		if growth, grows := growthOf(resource, history); grows {
			soak.Growing = append(soak.Growing, growth)
		}
	}
	return soak
}

// growthOf compares the peaks of the last three quarters. Peaks pass over the drop
// when workers restart, and three of them tell a leak from a cache that fills up.
func growthOf(resource host.Resource, history []reading) (Growth, bool) {
	if len(history) < 8 {
		return Growth{}, false
	}
	from, length := history[0].at, history[len(history)-1].at-history[0].at+1
	var peaks [4]host.Use
	for _, r := range history {
		if peak, use := &peaks[4*(r.at-from)/length], *r.Of(resource); use.Used > peak.Used {
			*peak = use
		}
	}
	least := max(peaks[3].Used/200, 2<<20)
	if resource.IsCount() {
		least = 3
	}
	before, lately := peaks[2].Used-peaks[1].Used, peaks[3].Used-peaks[2].Used
	if peaks[1].Used == 0 || min(before, lately) < least || lately < before/2 {
		return Growth{}, false
	}
	pace := float64(lately) / (length / 4).Seconds()
	left := math.Max(0, float64(peaks[3].Limit-peaks[3].Used))
	return Growth{resource, pace, (from + length).Seconds() + left/pace}, true
}

// SoakPlan returns the plan for a probe that runs for length after its first batch.
func SoakPlan(length time.Duration) Plan {
	return Plan{Soak: length, MinWindow: length, MaxWindow: length, Thorough: true, Fill: true}
}

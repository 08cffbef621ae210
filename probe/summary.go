package probe

import (
	"math"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/host"
)

// A Summary is what several probes say about one configuration.
type Summary struct {
	Config Config `json:"config"`
	// Rate is the geometric mean of the probes. Low and High are its 95% interval.
	Rate              float64 `json:"samples_per_second"`
	Low               float64 `json:"low"`
	High              float64 `json:"high"`
	FirstBatchSeconds float64 `json:"first_batch_seconds"`

	Probes         int     `json:"probes"`
	WaitShare      float64 `json:"wait_share"`
	Cores          float64 `json:"cores,omitempty"`
	FactorySeconds float64 `json:"factory_seconds,omitempty"`
	FillingRate    float64 `json:"filling_samples_per_second,omitempty"`
	// These are parts of WaitShare, as in a Measurement.
	StartShare, HandoverShare float64 `json:"-"`
	// EpochSeconds is the estimated time of one pass, where the length is known.
	EpochSeconds float64 `json:"epoch_seconds,omitempty"`
	// Cache is "warm", "cold" or "mixed": whether the data came from the page cache.
	Cache     string `json:"cache,omitempty"`
	Effective Config `json:"effective,omitempty"`
	// Resources holds the peaks over all the probes.
	Resources host.Resources `json:"resources,omitzero"`
	// Traffic is the sum over all the probes.
	Traffic             Traffic `json:"traffic,omitzero"`
	LongestStallSeconds float64 `json:"longest_stall_seconds,omitempty"`
}

// betweenProbes is the assumed spread of repeated probes, for a Summary of only one.
const betweenProbes = 0.08

// Summarize combines one or more probes of config. The interval comes from how
// much they differ, since most noise lies between probes and not within them.
func Summarize(config Config, probes []Measurement) Summary {
	n := float64(len(probes))
	s := Summary{Config: config, Probes: len(probes)}
	var reads host.Usage
	epochSamples, filling, metered := 0, 0.0, 0.0
	for _, m := range probes {
		s.FirstBatchSeconds += m.FirstBatchSeconds / n
		s.WaitShare += m.WaitShare / n
		s.StartShare, s.HandoverShare = s.StartShare+m.StartShare/n, s.HandoverShare+m.HandoverShare/n
		if m.Cores > 0 { // a probe that the time limit ends has none
			s.Cores, metered = s.Cores+m.Cores, metered+1
		}
		s.FactorySeconds += m.FactorySeconds / n
		s.Effective, s.Resources = m.Effective, s.Resources.Peak(m.Resources)
		s.Traffic, s.LongestStallSeconds = s.Traffic.Add(m.Traffic), max(s.LongestStallSeconds, m.LongestStallSeconds)
		epochSamples = max(epochSamples, m.EpochSamples)
		reads.ReadBytes += m.ReadBytes
		reads.DiskBytes += m.DiskBytes
		if m.FillingRate > 0 {
			s.FillingRate += m.FillingRate
			filling++
		}
	}
	s.Cores /= max(1, metered)
	// A slow phase in a minority of the probes is a hiccup, not a buffer that fills.
	if s.FillingRate /= max(1, filling); filling <= n/2 {
		s.FillingRate = 0
	}
	interval := stats.MeanInterval(LogRates(probes)).AtLeast(LeastError(probes))
	if len(probes) == 1 {
		margin := 2 * math.Hypot(probes[0].RelativeError, betweenProbes)
		interval.Low, interval.High = interval.Center-margin, interval.Center+margin
	}
	s.Rate, s.Low, s.High = math.Exp(interval.Center), math.Exp(interval.Low), math.Exp(interval.High)
	s.EpochSeconds = float64(epochSamples) / s.Rate
	if s.Traffic.Bytes <= reads.ReadBytes/10 { // reads from sockets say nothing about the page cache
		s.Cache = reads.Cache()
	}
	return s
}

// LeastError is the least standard error of the probes' mean log rate. Probes of one round
// may agree only because each waited for the same batches, so their error does not average out.
func LeastError(probes []Measurement) float64 {
	sum := 0.0
	for _, m := range probes {
		if m.OneRound {
			sum += roundSpread * m.WaitShare
		}
	}
	return sum / float64(len(probes))
}

// LogRates returns the logarithm of each rate, the scale on which noise is symmetric.
func LogRates(probes []Measurement) []float64 {
	logs := make([]float64, len(probes))
	for i, m := range probes {
		logs[i] = math.Log(m.Rate)
	}
	return logs
}

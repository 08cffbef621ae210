package studies

import (
	"cmp"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/probe"
)

// sizeHeadroom allows for samples that are larger than the probed ones.
const sizeHeadroom = 1.25

// CacheProbes are those of the answer with the cache. Each of the Later ones follows one of the First.
type CacheProbes struct {
	Config probe.Config        `json:"config"`
	First  []probe.Measurement `json:"first"`
	Later  []probe.Measurement `json:"later"`
}

// A Cache says what caching the repeated work adds to the answer.
type Cache struct {
	// Size is the value of the knob cache_size. It is 0 unless the gain is confirmed.
	Size int `json:"cache_size"`
	probe.CacheUse
	// FirstRate is that of the epoch which fills the cache, and LaterRate that of the others.
	FirstRate float64 `json:"first_epoch_samples_per_second"`
	LaterRate float64 `json:"later_epochs_samples_per_second"`
	// Gain is LaterRate over the answer's rate without the cache.
	Gain abtest.Gain `json:"gain"`
}

// CacheSoFar returns nil until both kinds of epoch have been probed.
func (s *Study) CacheSoFar() *Cache {
	probes := s.Extra.Cache
	isUseless := func(m probe.Measurement) bool { return m.Rate == 0 }
	later := slices.DeleteFunc(slices.Clone(probes.Later), isUseless)
	if len(later) == 0 || s.Best == nil || !s.Best.Config.Same(probes.Config) {
		return nil
	}
	first, after := abtest.OfAny(probes.First[:len(later)]), abtest.OfAny(later)
	// A probe that has ended with its script has a rate, and no word on the cache.
	use := slices.MaxFunc(later, func(a, b probe.Measurement) int {
		return cmp.Compare(a.CacheUse.NeededBytes, b.CacheUse.NeededBytes)
	}).CacheUse
	cache := &Cache{
		CacheUse: use, FirstRate: first.Rate().Ratio, LaterRate: after.Rate().Ratio,
		Gain: abtest.Compare(abtest.OfAny(s.ProbesOf(probes.Config, "")), after),
	}
	// The interval keeps its width, and agrees with the two rates that are shown.
	shift := cache.LaterRate / s.Best.Rate / cache.Gain.Ratio
	cache.Gain = abtest.Gain{
		Ratio: shift * cache.Gain.Ratio, Low: shift * cache.Gain.Low, High: shift * cache.Gain.High,
	}
	if cache.Gain.Low > 1 && cache.Gain.Ratio >= abtest.KnobGain && len(cache.Kinds) > 0 {
		wanted := (int64(sizeHeadroom*float64(cache.NeededBytes))/humanize.MiByte + 1) * humanize.MiByte
		cache.Size = int(min(wanted, cache.LimitBytes))
	}
	return cache
}

// WithCache adds cache_size to settings, if the cache's gain is confirmed.
func (s *Study) WithCache(config probe.Config) probe.Config {
	if s.Cache == nil || s.Cache.Size == 0 {
		return config
	}
	return config.With(probe.CacheSize, s.Cache.Size)
}

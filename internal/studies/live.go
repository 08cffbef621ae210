package studies

import (
	"cmp"
	"fmt"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
)

// Live is the record of a job that was tuned while it ran. Such a study has no trials.
type Live struct {
	// Where is the loader that fed most of the job's work. All but SavedSeconds and OtherLoaders is about it.
	Where string `json:"where"`
	// Timeline covers the whole job, in moments that grow longer with it.
	Timeline []Moment `json:"timeline"`
	// Passes holds its epochs, and OtherPasses those of the job's other loaders. Of many, only some are kept.
	Passes      []Pass `json:"passes,omitempty"`
	OtherPasses []Pass `json:"other_passes,omitempty"`
	// IsWatched says that `feedtune watch` has made it, so that nothing was changed.
	IsWatched bool `json:"watched,omitempty"`
	// Changes holds the latest that were kept.
	Changes   []LiveChange `json:"changes"`
	WaitShare float64      `json:"wait_share"`
	// StartShare is the part of WaitShare in which epochs were starting.
	StartShare float64 `json:"start_share"`
	// Kept says why the loader is no longer tuned, if so.
	Kept string `json:"kept,omitempty"`
	// Pending says which settings have yet to prove themselves, and how far they have got.
	Pending string `json:"pending,omitempty"`
	// SavedSeconds is an estimate from OwnRate, which the job's own settings had when they were last measured.
	SavedSeconds float64 `json:"saved_seconds"`
	OwnRate      float64 `json:"own_samples_per_second,omitempty"`
	// SavedUnknown says why there is no such estimate, if so.
	SavedUnknown string        `json:"saved_unknown,omitempty"`
	OtherLoaders []OtherLoader `json:"other_loaders"`
	// CacheBytes is the most that the cache has held on this node. It is 0 for a cache without hits.
	CacheBytes int64 `json:"cache_bytes,omitempty"`
	// ReadAheadFiles is how many the fetcher last had in flight at most. It is 0 unless the files were slow.
	ReadAheadFiles int `json:"read_ahead_files,omitempty"`
}

// A Moment is a stretch of a job that ends at Seconds, with the settings of its end.
type Moment struct {
	Seconds   float64      `json:"seconds"`
	Rate      float64      `json:"samples_per_second"`
	WaitShare float64      `json:"wait_share"`
	Config    probe.Config `json:"config"`
	// IsTry says that those settings had not proved themselves.
	IsTry bool `json:"try,omitempty"`
}

// A Pass is one over a loader, between those ages of the job.
type Pass struct {
	Number int     `json:"number"`
	From   float64 `json:"from_seconds"`
	To     float64 `json:"to_seconds"`
}

// A LiveChange has a Cause, unless it was made for its rate.
type LiveChange struct {
	Seconds    float64      `json:"seconds"`
	From       probe.Config `json:"from"`
	To         probe.Config `json:"to"`
	RateBefore float64      `json:"samples_per_second_before,omitempty"`
	RateAfter  float64      `json:"samples_per_second_after,omitempty"`
	Cause      string       `json:"cause,omitempty"`
}

func (c LiveChange) String() string {
	why := cmp.Or(c.Cause, fmt.Sprintf("%.2fx the rate", c.RateAfter/c.RateBefore))
	return fmt.Sprintf("went from %s to %s: %s", c.From, c.To, why)
}

// OtherLoaders returns a script's loaders beside the one that the study is about.
func (s *Study) OtherLoaders() []OtherLoader {
	if s.Live != nil {
		return s.Live.OtherLoaders
	}
	return cmp.Or(s.WholeJob, &WholeJob{}).OtherLoaders
}

// StoreLive replaces what is stored of a live study, whose name must have been created.
func StoreLive(storage goptuna.Storage, study *Study) error {
	stored, err := goptuna.LoadStudy(study.Name, goptuna.StudyOptionStorage(storage), goptuna.StudyOptionLogger(nil))
	if err != nil {
		return err
	}
	s := Store{stored}
	if err := s.setJSON(liveKey, study); err != nil {
		return err
	}
	return s.define(study.Definition)
}

// HasChanged reports whether feedtune has done anything for the job.
func (l *Live) HasChanged() bool {
	return len(l.Changes)+len(l.OtherLoaders)+l.ReadAheadFiles > 0 || l.CacheBytes > 0 || l.SavedSeconds > 0
}

package live

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/base/version"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/probe"
)

// subjects returns, for each loader that has reported, the rank with the most workers. That of the most work comes
// first.
func (n *node) subjects() (subjects []*loader) {
	for _, l := range n.loaders {
		i := slices.IndexFunc(subjects, func(other *loader) bool { return other.Found.Key == l.Found.Key })
		switch {
		case l.control.History.All.Samples == 0:
		case i < 0:
			subjects = append(subjects, l)
		case l.control.Good.Workers > subjects[i].control.Good.Workers:
			subjects[i] = l
		}
	}
	slices.SortStableFunc(subjects, func(a, b *loader) int {
		return cmp.Compare(b.weight(), a.weight())
	})
	return subjects
}

// study returns nil until a loader has reported. It shares nothing that changes later.
func (n *node) study() *studies.Study {
	subjects := n.subjects()
	if len(subjects) == 0 {
		return nil
	}
	l := subjects[0]
	c, ranks := l.control, n.ranksOf(l)
	study := &studies.Study{
		Definition: n.Definition, Seconds: time.Since(n.began).Seconds(), Versions: map[string]string{
			version.Key: version.Number(),
		}, Trials: []studies.Trial{}, Warnings: []probe.Warning{},
	}
	maps.Copy(study.Versions, l.Found.Versions)
	study.Settings, study.Defaults, study.Ranks = n.settingsOf(l), c.Own.Config(), ranks
	if c.Good.Added.Persistent {
		study.Defaults[probe.PersistentWorkers] = false
	}
	for _, knob := range study.Defaults.Names() {
		study.Space = append(study.Space,
			studies.Knob{Name: knob, Values: slices.Compact(probe.Values{study.Defaults[knob], c.Good.Config()[knob]})})
	}
	study.Best, study.Baseline = c.Summaries(ranks)
	maps.Copy(study.Best.Config, n.Variables)
	if validated := l.control.History.All.Validated; validated > 0 || c.Good != c.Own {
		study.SameTraining = &studies.SameTraining{Checked: validated > 0, Samples: validated}
		if reason := l.caveat(); reason != "" {
			study.Withhold(study.ChangedKnobs(), reason)
		}
	}
	study.Live = &studies.Live{
		Where: l.Found.Where, Timeline: c.History.Timeline(ranks),
		Changes: append([]studies.LiveChange{}, l.changes...),
		Kept:    redact.Text(l.reason), Pending: l.pending(), OwnRate: float64(ranks) * c.History.OwnRate(),
		OtherLoaders: []studies.OtherLoader{}, Passes: slices.Clone(l.passes), IsWatched: n.Watches,
	}
	study.Live.WaitShare, study.Live.StartShare = c.History.Shares()
	for i, subject := range subjects {
		saved, isKnown := subject.control.History.Saved()
		if study.Live.SavedSeconds += saved; !isKnown {
			study.Live.SavedUnknown = "the data became slower during the job"
		}
		if all := subject.control.History.All; all.CacheSaved > 0 {
			study.Live.CacheBytes = max(study.Live.CacheBytes, all.CacheBytes)
			study.Live.ReadAheadFiles = max(study.Live.ReadAheadFiles, all.ReadAheadFiles)
		}
		if i > 0 && len(study.Live.OtherPasses) < 2*mostPasses {
			study.Live.OtherPasses = append(study.Live.OtherPasses, subject.passes...)
		}
		if good := subject.control.Good; i > 0 && good != subject.control.Own {
			study.Live.OtherLoaders = append(study.Live.OtherLoaders,
				studies.OtherLoader{
					Where: subject.Found.Where, Settings: n.settingsOf(subject), Config: good.Config(),
					Withheld: subject.caveat(),
				})
		}
	}
	if n.others.hasChanged(study.NoticeableLoad()) {
		study.Live.SavedUnknown = "the load of other jobs on this machine changed"
	}
	if study.Live.SavedUnknown != "" {
		study.Live.SavedSeconds = 0
	}
	study.Diagnosis = n.diagnose(study)
	return study
}

// weight counts the samples too, since the steps of an iterator that stays open span those of other loaders.
func (l *loader) weight() float64 {
	all := l.control.History.All
	return float64(all.Samples) * (all.Seconds - all.Wait - all.Others)
}

// caveat says why the loader's settings must not be typed into the script, or is "".
func (l *loader) caveat() string {
	if l.control.History.All.Validated == 0 && l.control.Good.Workers != l.control.Own.Workers {
		return "no batch was validated with that many workers"
	}
	return redact.Text(l.control.History.All.Caveat)
}

func (l *loader) pending() string {
	switch wanted := l.control.Wanted; {
	case !l.control.IsTesting():
	case wanted == l.control.Current:
		return wanted.String() + " were being tried"
	case l.Found.Stream:
		return wanted.String() + " had to wait for a whole pass of the stream to validate against"
	default:
		return wanted.String() + " were starting"
	}
	return ""
}

func (n *node) settingsOf(l *loader) map[string]string {
	settings := maps.Clone(n.Definition.Settings)
	found, _ := json.Marshal(l.Found) // it came from JSON
	settings[target.ScriptKey] = string(found)
	return settings
}

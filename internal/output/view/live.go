package view

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// LiveVerdict says in one line what tuning a job while it ran has saved, and how that is known.
func LiveVerdict(study *studies.Study) string {
	live, best := study.Live, study.Best
	saved := fmt.Sprintf("Saved about %s", duration(live.SavedSeconds))
	if live.SavedSeconds < 0.5 {
		saved = "Saved no time"
	}
	has, isChanged := best.Config.String(), !best.Config.Same(study.Defaults) || live.CacheBytes > 0
	if live.ReadAheadFiles > 0 {
		has, isChanged = best.Config.With(probe.ReadAheadFiles, live.ReadAheadFiles).String(), true
	}
	if live.CacheBytes > 0 {
		has += " and a cache of " + humanize.IBytes(uint64(live.CacheBytes))
	}
	switch {
	case live.IsWatched:
		return fmt.Sprintf("The job ran unchanged, at %s samples/s with its own %s.", Rate(best.Rate), study.Defaults)
	case live.SavedUnknown != "" && isChanged && live.OwnRate > 0:
		return fmt.Sprintf("The job runs at %s samples/s with %s. It was measured at %s with its own %s, before %s.",
			Rate(best.Rate), has, Rate(live.OwnRate), study.Defaults, live.SavedUnknown)
	case isChanged && live.OwnRate > 0:
		return fmt.Sprintf("%s: the job runs at %s samples/s with %s, and was measured at %s with its own %s.", saved,
			Rate(best.Rate), has, Rate(live.OwnRate), study.Defaults)
	case live.ReadAheadFiles > 0 && live.SavedUnknown == "":
		return fmt.Sprintf("%s, going by the time that a file takes to open: the job runs at %s samples/s with %s.",
			saved, Rate(best.Rate), has)
	case isChanged:
		return fmt.Sprintf("The job runs at %s samples/s with %s.", Rate(best.Rate), has)
	case live.SavedUnknown != "" && len(live.OtherLoaders)+len(live.Changes) > 0:
		return fmt.Sprintf("The job runs at %s samples/s, and its training loader has its own %s.", Rate(best.Rate),
			study.Defaults)
	case len(live.OtherLoaders) > 0:
		return fmt.Sprintf("%s, against the rates that its other loaders were measured at with their own settings.",
			saved)
	case len(live.Changes) > 0:
		return fmt.Sprintf("%s, against the %s samples/s that its own %s were measured at. It has those again.", saved,
			Rate(live.OwnRate), study.Defaults)
	}
	unchanged := fmt.Sprintf("Nothing was changed: with its own %s the job waited for data %.1f%% of the time.",
		study.Defaults, 100*live.WaitShare)
	if live.StartShare > live.WaitShare/2 && live.WaitShare > 1-supply.BusyStep {
		unchanged += " Most of that was at the start of its epochs."
	}
	if live.SavedSeconds <= -0.5 {
		unchanged += fmt.Sprintf(" Trying other settings cost about %s.", duration(-live.SavedSeconds))
	}
	// A study cannot help a loader that must keep its settings.
	if live.Pending != "" && live.Kept == "" && study.Finished {
		unchanged += fmt.Sprintf(" It ended while %s; `feedtune tune` finds the settings beforehand.", live.Pending)
	}
	return unchanged
}

// LiveRows has a row for each change that was kept.
func LiveRows(live *studies.Live) (rows [][]string) {
	for _, change := range live.Changes {
		rows = append(rows, []string{"by " + duration(change.Seconds), change.String()})
	}
	for _, other := range live.OtherLoaders {
		rows = append(rows, []string{"also tuned", fmt.Sprintf("%s has %s", other.Where, other.Config)})
	}
	return rows
}

func liveStudy(study *studies.Study) string {
	state := "for " + duration(study.Seconds)
	if !study.Finished {
		state += " so far"
	}
	titles, verb := []string{"now", "its own"}, "tuned live"
	if study.Live.IsWatched {
		verb = "watched"
	}
	text := fmt.Sprintf("Study %s: %s, %s %s\n%s\n\n", oneLine(study.Name), oneLine(study.Target), verb, state,
		oneLine(study.Live.Where))
	text += summaries(titles, study.Best, study.Baseline) + "\n"
	if rows := LiveRows(study.Live); rows != nil {
		text += Table(rows) + "\n"
	}
	text += strings.TrimSpace(LiveVerdict(study)+"\n"+SameTraining(study)) + "\n" + LiveDiagnosis(study)
	if study.Live.Kept != "" && len(study.Warnings) == 0 && LiveDiagnosis(study) == "" {
		text += "It is no longer tuned, since " + oneLine(study.Live.Kept) + ".\n"
	}
	return text + warningLines(study.Warnings)
}

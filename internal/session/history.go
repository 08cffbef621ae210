package session

import (
	"errors"
	"fmt"
	"os"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// lookBack is how many of the latest matching studies are read.
const lookBack = 20

// startFromHistory returns the latest answer for the same target, goal and step on
// like hardware. A study that repeats an earlier one's seed starts where that one
// did, or the seed would not reproduce it.
func startFromHistory(db *storage.DB, wanted studies.Definition) (probe.Config, error) {
	earlier, err := loadLatest(db, studies.TargetKey, wanted.Target, lookBack, tuner.Load)
	var start probe.Config
	for _, study := range earlier {
		if study.Goal != wanted.Goal || study.Step != wanted.Step || study.Ranks != wanted.Ranks ||
			study.Limits != wanted.Limits || !study.Host.Like(wanted.Host) {
			continue
		}
		if study.Seed == wanted.Seed && study.Sampler == wanted.Sampler {
			return study.Start, nil
		}
		// A live job that kept its settings has tried too few others to take the place of the first guess.
		hasAnswer := study.Best != nil && (study.Live == nil || !study.Best.Config.Same(study.Defaults))
		if start == nil && hasAnswer && wanted.Sampler == studies.SamplerFeedtune {
			start = study.Best.Config
		}
	}
	return start, err
}

// Find returns the named study. With no name it is the latest one that was
// started from this folder, or else the latest.
func Find(db *storage.DB, name string) (*studies.Study, error) {
	if name != "" {
		return tuner.Load(db, name)
	}
	folder, _ := os.Getwd() // without one, the latest of all will do
	for _, key := range []string{studies.FolderKey, ""} {
		// A sweep names its cells before they begin.
		names, err := db.LatestStudies(key, folder, lookBack+sweep.MaxCells)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			study, err := tuner.Load(db, name)
			if isPart := err == nil && study.Settings[partOfKey] != ""; !isPart &&
				!errors.Is(err, studies.ErrNotStarted) {
				return study, err
			}
		}
	}
	return nil, fmt.Errorf("%w in %s yet; run `feedtune tune`, or name another database with --db", storage.ErrNoStudy,
		db.Path())
}

// List returns an overview of every study, the latest first.
func List(db *storage.DB) ([]studies.Overview, error) {
	return loadLatest(db, "", "", -1, tuner.LoadOverview)
}

func loadLatest[T any](db *storage.DB, key, value string, limit int, load func(
	goptuna.Storage, string,
) (T, error)) ([]T, error) {
	all := []T{}
	names, err := db.LatestStudies(key, value, limit)
	for _, name := range names {
		loaded, err := load(db, name)
		if errors.Is(err, studies.ErrNotStarted) {
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, loaded)
	}
	return all, err
}

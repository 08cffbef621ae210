package session

import (
	"context"
	"fmt"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// FindForHere is Find, but among the studies of many machines it takes one that was tuned on this
// hardware. The note is for the user, and says if the study is from another kind.
func FindForHere(ctx context.Context, db *storage.DB, name string) (study *studies.Study, note string, err error) {
	if study, err = Find(db, name); err != nil || !sweep.IsOneOfMany(db, study.Name) {
		return study, "", err
	}
	machine := host.Detect(ctx)
	if name != "" && study.Host.Like(machine) {
		return study, "", nil
	}
	names, err := db.LatestStudies("", "", -1)
	if err != nil {
		return nil, "", err
	}
	match, err := bestMatch(db, names, machine, func(other studies.Definition, _ bool) int {
		switch {
		case other.Step != study.Step || other.Ranks != study.Ranks || other.Goal != study.Goal:
			return 0
		case other.Target == study.Target:
			return 2
		case shortName(other) == shortName(study.Definition): // machines may keep it in different folders
			return 1
		}
		return 0
	})
	elsewhere := fmt.Sprintf("%s was tuned on %s, and this is %s", study.Name, study.Host, machine)
	switch {
	case err != nil:
		return nil, "", err
	case match == nil:
		return study, "no study of this target matches this hardware: " + elsewhere +
			"; tune here, unless the file is for that machine", nil
	case name != "":
		return study, fmt.Sprintf("%s; the study %s matches this hardware", elsewhere, match.Name), nil
	}
	return match, "", nil
}

func shortName(definition studies.Definition) string {
	request, err := RequestOf(&studies.Study{Definition: definition})
	if err != nil {
		return definition.Target
	}
	request.Command = request.Shown
	return request.ShortName()
}

// bestMatch returns the study with an answer on like hardware that fits best, or nil if no fit is
// above 0. Among equals it prefers this very machine's, and then the first.
func bestMatch(db *storage.DB, names []string, machine host.Info, fit func(
	_ studies.Definition, isMerged bool,
) int) (best *studies.Study, err error) {
	most := 0
	for _, name := range names {
		_, attributes, err := db.SystemAttrsOf(name)
		if err != nil {
			return nil, err
		}
		definition, text := studies.DefinitionOf(attributes)
		if text == "" || !definition.Host.Like(machine) {
			continue
		}
		isMerged := attributes[storage.MergedKey] != ""
		score := 2 * fit(definition, isMerged)
		if score > 0 && (definition.Host.Hostname == machine.Hostname || !isMerged) {
			score++
		}
		if score <= most {
			continue
		}
		study, err := tuner.Load(db, name)
		if err != nil {
			return nil, err
		}
		if study.Best != nil {
			best, most = study, score
		}
	}
	return best, nil
}

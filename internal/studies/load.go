package studies

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
)

// DefinitionOf reads a study's definition from its system attributes. text is that as stored, or "" if there is none.
func DefinitionOf(attributes map[string]string) (definition Definition, text string) {
	if json.Unmarshal([]byte(attributes[definitionKey]), &definition) != nil {
		return Definition{}, ""
	}
	return definition, attributes[definitionKey]
}

// StoredOverview returns that of a finished study, without reading a trial, or nil.
func StoredOverview(storage goptuna.Storage, name string) (overview *Overview, err error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return nil, err
	}
	attributes, err := storage.GetStudySystemAttrs(id)
	if err == nil && attributes[overviewKey] != "" {
		overview = &Overview{}
		err = json.Unmarshal([]byte(attributes[overviewKey]), overview)
		overview.Study = name
	}
	return overview, err
}

// Read returns a study as it is stored, without the figures that are derived.
func Read(storage goptuna.Storage, name string) (*Study, error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return nil, err
	}
	study, _, err := read(storage, id)
	if err != nil {
		return nil, fmt.Errorf("cannot read the study %q: %w", name, err)
	}
	study.Name = name
	return study, nil
}

// LoadBatches returns the batch times of a configuration's latest probe, a soak aside, or none.
func LoadBatches(storage BatchReader, name string, config probe.Config) ([]probe.Batch, error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return nil, err
	}
	frozen, err := storage.GetAllTrials(id)
	for _, stored := range slices.Backward(frozen) {
		var trial Trial
		if json.Unmarshal([]byte(stored.SystemAttrs[trialKey]), &trial) == nil && trial.Usable() &&
			trial.Phase != PhaseSoak && trial.Config.Same(config) {
			return storage.GetTrialBatches(stored.ID)
		}
	}
	return nil, err
}

// read also returns the trials that a killed process left running.
func read(storage goptuna.Storage, id int) (*Study, []goptuna.FrozenTrial, error) {
	attributes, err := storage.GetStudySystemAttrs(id)
	if err != nil {
		return nil, nil, err
	}
	if attributes[definitionKey] == "" {
		return nil, nil, ErrNotStarted
	}
	study := &Study{Finished: attributes[finishedKey] != "", Trials: []Trial{}}
	if record := attributes[liveKey]; record != "" {
		return study, nil, json.Unmarshal([]byte(record), study)
	}
	frozen, err := storage.GetAllTrials(id)
	err = errors.Join(err,
		json.Unmarshal([]byte(attributes[definitionKey]), &study.Definition),
		json.Unmarshal([]byte(cmp.Or(attributes[wholeJobKey], "null")), &study.WholeJob),
		json.Unmarshal([]byte(cmp.Or(attributes[versionsKey], "{}")), &study.Versions))
	for key, part := range study.parts() {
		err = errors.Join(err, json.Unmarshal([]byte(cmp.Or(attributes[key], "null")), part))
	}
	if err != nil {
		return nil, nil, err
	}
	study.completeChecks()
	var running []goptuna.FrozenTrial
	for _, stored := range frozen {
		if !stored.State.IsFinished() {
			running = append(running, stored)
		} else if record := stored.SystemAttrs[trialKey]; record != "" {
			var trial Trial
			if err := json.Unmarshal([]byte(record), &trial); err != nil {
				return nil, nil, err
			}
			study.Trials = append(study.Trials, trial)
		}
	}
	return study, running, nil
}

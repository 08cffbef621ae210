package tuner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
)

// LoadOverview reads what a list shows. Of a finished study it reads no trial.
func LoadOverview(storage goptuna.Storage, name string) (overview Overview, err error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return overview, err
	}
	if attributes, err := storage.GetStudySystemAttrs(id); err == nil && json.Unmarshal([]byte(attributes[overviewKey]), &overview) == nil {
		overview.Study = name
		return overview, nil
	}
	study, err := Load(storage, name)
	if err != nil {
		return overview, err
	}
	return study.Overview(), nil
}

// DefinitionOf reads a study's definition from its system attributes. text is that as stored, or "" if there is none.
func DefinitionOf(attributes map[string]string) (definition Definition, text string) {
	if json.Unmarshal([]byte(attributes[definitionKey]), &definition) != nil {
		return Definition{}, ""
	}
	return definition, attributes[definitionKey]
}

// Load reads a study, whether it is finished, running or was killed.
func Load(storage goptuna.Storage, name string) (*Study, error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return nil, err
	}
	study, _, err := read(storage, id)
	if err != nil {
		return nil, fmt.Errorf("cannot read the study %q: %w", name, err)
	}
	study.Name = name
	study.conclude()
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
		if json.Unmarshal([]byte(stored.SystemAttrs[trialKey]), &trial) == nil && trial.usable() && trial.Phase != PhaseSoak && trial.Config.Same(config) {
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
		json.Unmarshal([]byte(cmp.Or(attributes[profileKey], "{}")), &study.profiled),
		json.Unmarshal([]byte(cmp.Or(attributes[checksKey], "null")), &study.checks),
		json.Unmarshal([]byte(cmp.Or(attributes[stagesKey], "{}")), &study.stages),
		json.Unmarshal([]byte(cmp.Or(attributes[furtherKey], "{}")), &study.further),
		json.Unmarshal([]byte(cmp.Or(attributes[wholeJobKey], "null")), &study.WholeJob),
		json.Unmarshal([]byte(cmp.Or(attributes[versionsKey], "{}")), &study.Versions))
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

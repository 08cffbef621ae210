package storage

import (
	"fmt"

	"github.com/c-bata/goptuna"
)

// trials reads the trials that match a condition on one argument, in order.
// It takes no lock: the states are read first, and a trial's state is written
// last, so a trial that reads as finished is whole.
func (db *DB) trials(condition string, argument int) ([]goptuna.FrozenTrial, error) {
	var trials []goptuna.FrozenTrial
	var row goptuna.FrozenTrial
	var state, started, ended string
	err := each(db.sql, []any{&row.ID, &row.StudyID, &row.Number, &state, &row.Value, &started, &ended}, func() error {
		for value, name := range stateNames {
			if name == state {
				row.State = value
			}
		}
		row.DatetimeStart, row.DatetimeComplete = parseTime(started), parseTime(ended)
		row.IntermediateValues, row.InternalParams = map[int]float64{}, map[string]float64{}
		row.Params, row.Distributions = map[string]any{}, map[string]any{}
		row.UserAttrs, row.SystemAttrs = map[string]string{}, map[string]string{}
		trials = append(trials, row)
		return nil
	}, "SELECT id, study_id, number, state, value, started, ended FROM trials WHERE "+condition+
		" ORDER BY number", argument)
	if err == nil {
		err = db.addDetails(trials, condition, argument)
	}
	return trials, db.explain(err)
}

func (db *DB) addDetails(trials []goptuna.FrozenTrial, condition string, argument int) error {
	byID := map[int]*goptuna.FrozenTrial{}
	for i := range trials {
		byID[trials[i].ID] = &trials[i]
	}
	join := func(table string, columns []any, add func(*goptuna.FrozenTrial) error) error {
		var id int
		return each(db.sql, append([]any{&id}, columns...), func() error {
			if trial := byID[id]; trial != nil { // another process may have added one since
				return add(trial)
			}
			return nil
		}, "SELECT "+table+".* FROM trials JOIN "+table+" ON trial_id = id WHERE "+condition, argument)
	}
	var name, kind, text string
	var step int
	var value float64
	distributions := map[string]any{}
	err := join("trial_params", []any{&name, &value, &text}, func(t *goptuna.FrozenTrial) (err error) {
		if distributions[text] == nil {
			if distributions[text], err = goptuna.JSONToDistribution([]byte(text)); err != nil {
				return err
			}
		}
		t.InternalParams[name], t.Distributions[name] = value, distributions[text]
		t.Params[name], err = goptuna.ToExternalRepresentation(distributions[text], value)
		return err
	})
	if err != nil {
		return err
	}
	err = join("trial_attrs", []any{&kind, &name, &text}, func(t *goptuna.FrozenTrial) error {
		if kind == userKind {
			t.UserAttrs[name] = text
		} else {
			t.SystemAttrs[name] = text
		}
		return nil
	})
	if err != nil {
		return err
	}
	return join("trial_steps", []any{&step, &value}, func(t *goptuna.FrozenTrial) error {
		t.IntermediateValues[step] = value
		return nil
	})
}

// GetAllTrials implements goptuna.Storage.
func (db *DB) GetAllTrials(studyID int) ([]goptuna.FrozenTrial, error) {
	if _, err := db.GetStudyNameFromID(studyID); err != nil {
		return nil, err
	}
	return db.trials("study_id = ?", studyID)
}

// GetTrial implements goptuna.Storage.
func (db *DB) GetTrial(trialID int) (goptuna.FrozenTrial, error) {
	trials, err := db.trials("id = ?", trialID)
	if err == nil && len(trials) == 0 {
		err = goptuna.ErrInvalidTrialID
	}
	if err != nil {
		return goptuna.FrozenTrial{}, err
	}
	return trials[0], nil
}

// GetBestTrial implements goptuna.Storage.
func (db *DB) GetBestTrial(studyID int) (goptuna.FrozenTrial, error) {
	direction, err := db.GetStudyDirection(studyID)
	if err != nil {
		return goptuna.FrozenTrial{}, err
	}
	var id int
	err = db.one(goptuna.ErrNoCompletedTrials, &id, `SELECT id FROM trials WHERE study_id = ? AND state = 'complete'
		ORDER BY iif(?, -value, value), number LIMIT 1`, studyID, direction == goptuna.StudyDirectionMaximize)
	if err != nil {
		return goptuna.FrozenTrial{}, err
	}
	return db.GetTrial(id)
}

// GetTrialNumberFromID implements goptuna.Storage.
func (db *DB) GetTrialNumberFromID(trialID int) (number int, err error) {
	err = db.one(goptuna.ErrInvalidTrialID, &number, "SELECT number FROM trials WHERE id = ?", trialID)
	return number, err
}

// GetTrialParam implements goptuna.Storage.
func (db *DB) GetTrialParam(trialID int, name string) (float64, error) {
	trial, err := db.GetTrial(trialID)
	value, ok := trial.InternalParams[name]
	if err == nil && !ok {
		err = fmt.Errorf("trial %d has no parameter %q", trialID, name)
	}
	return value, err
}

// GetTrialParams implements goptuna.Storage.
func (db *DB) GetTrialParams(trialID int) (map[string]any, error) {
	trial, err := db.GetTrial(trialID)
	return trial.Params, err
}

// GetTrialUserAttrs implements goptuna.Storage.
func (db *DB) GetTrialUserAttrs(trialID int) (map[string]string, error) {
	trial, err := db.GetTrial(trialID)
	return trial.UserAttrs, err
}

// GetTrialSystemAttrs implements goptuna.Storage.
func (db *DB) GetTrialSystemAttrs(trialID int) (map[string]string, error) {
	trial, err := db.GetTrial(trialID)
	return trial.SystemAttrs, err
}

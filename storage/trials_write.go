package storage

import (
	"database/sql"
	"errors"
	"time"

	"github.com/c-bata/goptuna"
)

var stateNames = map[goptuna.TrialState]string{
	goptuna.TrialStateRunning:  "running",
	goptuna.TrialStateComplete: "complete",
	goptuna.TrialStatePruned:   "pruned",
	goptuna.TrialStateFail:     "failed",
	goptuna.TrialStateWaiting:  "waiting",
}

const (
	setParam = "INSERT OR REPLACE INTO trial_params VALUES (?, ?, ?, ?)"
	setAttr  = "INSERT OR REPLACE INTO trial_attrs VALUES (?, ?, ?, ?)"
	setStep  = "INSERT OR REPLACE INTO trial_steps VALUES (?, ?, ?)"
)

// CreateNewTrial implements goptuna.Storage.
func (db *DB) CreateNewTrial(studyID int) (int, error) {
	return db.CloneTrial(studyID, goptuna.FrozenTrial{State: goptuna.TrialStateRunning, DatetimeStart: time.Now()})
}

// CloneTrial implements goptuna.Storage.
func (db *DB) CloneTrial(studyID int, base goptuna.FrozenTrial) (id int, err error) {
	err = db.write(func(tx *sql.Tx) error {
		err := tx.QueryRowContext(background, `INSERT INTO trials (study_id, number, state, value, started, ended)
			SELECT id, (SELECT coalesce(max(number) + 1, 0) FROM trials WHERE study_id = ?1), ?2, ?3, ?4, ?5
			FROM studies WHERE id = ?1 RETURNING id`,
			studyID, stateNames[base.State], base.Value, formatTime(base.DatetimeStart),
			formatTime(base.DatetimeComplete)).Scan(&id)
		if errors.Is(err, sql.ErrNoRows) {
			return goptuna.ErrInvalidStudyID
		}
		insert := func(query string, arguments ...any) {
			if err == nil {
				_, err = tx.ExecContext(background, query, append([]any{id}, arguments...)...)
			}
		}
		for name, value := range base.InternalParams {
			distribution, encodeErr := goptuna.DistributionToJSON(base.Distributions[name])
			if encodeErr != nil {
				return encodeErr
			}
			insert(setParam, name, value, string(distribution))
		}
		for key, value := range base.UserAttrs {
			insert(setAttr, userKind, key, value)
		}
		for key, value := range base.SystemAttrs {
			insert(setAttr, systemKind, key, value)
		}
		for step, value := range base.IntermediateValues {
			insert(setStep, step, value)
		}
		return db.explain(err)
	})
	return id, err
}

// updateTrial runs query, whose first argument is the trial's id, unless the trial has ended.
func (db *DB) updateTrial(trialID int, query string, arguments ...any) error {
	return db.write(func(tx *sql.Tx) error {
		var open bool
		err := tx.QueryRowContext(background, "SELECT state IN ('running', 'waiting') FROM trials WHERE id = ?",
			trialID).Scan(&open)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return goptuna.ErrInvalidTrialID
		case err == nil && !open:
			return goptuna.ErrTrialCannotBeUpdated
		case err == nil:
			_, err = tx.ExecContext(background, query, append([]any{trialID}, arguments...)...)
		}
		return db.explain(err)
	})
}

// SetTrialValue implements goptuna.Storage.
func (db *DB) SetTrialValue(trialID int, value float64) error {
	return db.updateTrial(trialID, "UPDATE trials SET value = ?2 WHERE id = ?1", value)
}

// SetTrialIntermediateValue implements goptuna.Storage.
func (db *DB) SetTrialIntermediateValue(trialID, step int, value float64) error {
	return db.updateTrial(trialID, setStep, step, value)
}

// SetTrialParam implements goptuna.Storage.
func (db *DB) SetTrialParam(trialID int, name string, internal float64, distribution any) error {
	text, err := goptuna.DistributionToJSON(distribution)
	if err != nil {
		return err
	}
	return db.updateTrial(trialID, setParam, name, internal, string(text))
}

// SetTrialState implements goptuna.Storage.
func (db *DB) SetTrialState(trialID int, state goptuna.TrialState) error {
	var ended time.Time
	if state.IsFinished() {
		ended = time.Now()
	}
	return db.updateTrial(trialID, "UPDATE trials SET state = ?2, ended = ?3 WHERE id = ?1", stateNames[state],
		formatTime(ended))
}

// SetTrialUserAttr implements goptuna.Storage.
func (db *DB) SetTrialUserAttr(trialID int, key, value string) error {
	return db.updateTrial(trialID, setAttr, userKind, key, value)
}

// SetTrialSystemAttr implements goptuna.Storage.
func (db *DB) SetTrialSystemAttr(trialID int, key, value string) error {
	return db.updateTrial(trialID, setAttr, systemKind, key, value)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text) // "" is the zero time
	return t
}

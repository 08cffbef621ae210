package storage

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/c-bata/goptuna"
)

var (
	// ErrNoStudy means that no study has the name asked for.
	ErrNoStudy = errors.New("there is no study")
	// ErrNameTaken means that a study of that name exists.
	ErrNameTaken = errors.New("another study has the name")
)

const userKind, systemKind = "user", "system"

// CreateNewStudy adds a study. An empty name is replaced by a random one.
func (db *DB) CreateNewStudy(name string) (id int, err error) {
	name = cmp.Or(name, "study-"+rand.Text())
	taken := fmt.Errorf("%w %q; choose another", ErrNameTaken, name)
	err = db.one(taken, &id, "INSERT INTO studies (name) VALUES (?) ON CONFLICT DO NOTHING RETURNING id", name)
	return id, err
}

// DeleteStudy removes a study with its trials.
func (db *DB) DeleteStudy(studyID int) error {
	return db.one(goptuna.ErrInvalidStudyID, new(int), "DELETE FROM studies WHERE id = ? RETURNING id", studyID)
}

// SetStudyDirection implements goptuna.Storage.
func (db *DB) SetStudyDirection(studyID int, direction goptuna.StudyDirection) error {
	return db.one(goptuna.ErrInvalidStudyID, new(int), "UPDATE studies SET direction = ? WHERE id = ? RETURNING id",
		string(direction), studyID)
}

// SetStudyUserAttr implements goptuna.Storage.
func (db *DB) SetStudyUserAttr(studyID int, key, value string) error {
	return db.setStudyAttr(studyID, userKind, key, value)
}

// SetStudySystemAttr implements goptuna.Storage.
func (db *DB) SetStudySystemAttr(studyID int, key, value string) error {
	return db.setStudyAttr(studyID, systemKind, key, value)
}

func (db *DB) setStudyAttr(studyID int, kind, key, value string) error {
	if _, err := db.GetStudyNameFromID(studyID); err != nil {
		return err
	}
	return db.exec("INSERT OR REPLACE INTO study_attrs VALUES (?, ?, ?, ?)", studyID, kind, key, value)
}

// GetStudyIDFromName implements goptuna.Storage. The error for an unknown name is ErrNoStudy.
func (db *DB) GetStudyIDFromName(name string) (id int, err error) {
	missing := fmt.Errorf("%w named %q in %s; `feedtune list` shows the names", ErrNoStudy, name, db.path)
	err = db.one(missing, &id, "SELECT id FROM studies WHERE name = ?", name)
	return id, err
}

// GetStudyIDFromTrialID implements goptuna.Storage.
func (db *DB) GetStudyIDFromTrialID(trialID int) (id int, err error) {
	err = db.one(goptuna.ErrInvalidTrialID, &id, "SELECT study_id FROM trials WHERE id = ?", trialID)
	return id, err
}

// GetStudyNameFromID implements goptuna.Storage.
func (db *DB) GetStudyNameFromID(studyID int) (name string, err error) {
	err = db.one(goptuna.ErrInvalidStudyID, &name, "SELECT name FROM studies WHERE id = ?", studyID)
	return name, err
}

// GetStudyDirection implements goptuna.Storage.
func (db *DB) GetStudyDirection(studyID int) (direction goptuna.StudyDirection, err error) {
	err = db.one(goptuna.ErrInvalidStudyID, &direction, "SELECT direction FROM studies WHERE id = ?", studyID)
	return direction, err
}

// GetStudyUserAttrs implements goptuna.Storage.
func (db *DB) GetStudyUserAttrs(studyID int) (map[string]string, error) {
	return db.studyAttrs(studyID, userKind)
}

// GetStudySystemAttrs implements goptuna.Storage.
func (db *DB) GetStudySystemAttrs(studyID int) (map[string]string, error) {
	return db.studyAttrs(studyID, systemKind)
}

// SystemAttrsOf returns the id and the system attributes of a named study.
func (db *DB) SystemAttrsOf(name string) (id int, attributes map[string]string, err error) {
	if id, err = db.GetStudyIDFromName(name); err == nil {
		attributes, err = db.GetStudySystemAttrs(id)
	}
	return id, attributes, err
}

// EnsureStudy returns the id of a named study, and adds it if there is none.
func (db *DB) EnsureStudy(name string) (int, error) {
	id, err := db.GetStudyIDFromName(name)
	if errors.Is(err, ErrNoStudy) {
		return db.CreateNewStudy(name)
	}
	return id, err
}

func (db *DB) studyAttrs(studyID int, kind string) (map[string]string, error) {
	if _, err := db.GetStudyNameFromID(studyID); err != nil {
		return nil, err
	}
	attrs := map[string]string{}
	var key, value string
	err := each(db.sql, []any{&key, &value}, func() error {
		attrs[key] = value
		return nil
	}, "SELECT key, value FROM study_attrs WHERE study_id = ? AND kind = ?", studyID, kind)
	return attrs, db.explain(err)
}

// LatestStudies returns up to limit names, the latest first, of the studies that
// have a system attribute with that value. An empty key matches every study, and
// a negative limit is none.
func (db *DB) LatestStudies(key, value string, limit int) ([]string, error) {
	if key == "" {
		return db.names("SELECT name FROM studies ORDER BY id DESC LIMIT ?", limit)
	}
	return db.names(`SELECT name FROM study_attrs JOIN studies ON id = study_id
		WHERE key = ?1 AND substr(value, 1, 200) = substr(?2, 1, 200) AND value = ?2 AND kind = 'system'
		ORDER BY study_id DESC LIMIT ?3`, key, value, limit)
}

func (db *DB) names(query string, arguments ...any) ([]string, error) {
	var names []string
	var name string
	err := each(db.sql, []any{&name}, func() error {
		names = append(names, name)
		return nil
	}, query, arguments...)
	return names, db.explain(err)
}

// GetAllStudySummaries implements goptuna.Storage.
func (db *DB) GetAllStudySummaries() ([]goptuna.StudySummary, error) {
	var summaries []goptuna.StudySummary
	var row goptuna.StudySummary
	var started string
	err := each(db.sql, []any{&row.ID, &row.Name, &row.Direction, &started}, func() error {
		row.DatetimeStart = parseTime(started)
		summaries = append(summaries, row)
		return nil
	}, `SELECT id, name, direction,
		coalesce((SELECT started FROM trials WHERE study_id = studies.id ORDER BY number LIMIT 1), '')
		FROM studies ORDER BY id`)
	if err != nil {
		return nil, db.explain(err)
	}
	for i := range summaries {
		s := &summaries[i]
		if s.BestTrial, err = db.GetBestTrial(s.ID); err != nil && !errors.Is(err, goptuna.ErrNoCompletedTrials) {
			return nil, err
		}
		if s.UserAttrs, err = db.GetStudyUserAttrs(s.ID); err != nil {
			return nil, err
		}
		if s.SystemAttrs, err = db.GetStudySystemAttrs(s.ID); err != nil {
			return nil, err
		}
	}
	return summaries, nil
}

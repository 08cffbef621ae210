package storage

import (
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strings"
)

// FormatVersion is the format that this release writes. It is SQLite's user_version.
const FormatVersion = 2

// applicationID marks a SQLite file as ours: "feed".
const applicationID = 0x66656564

//go:embed schema.sql
var firstSchema string

// migrations[n] takes format n to n+1. A released one is never edited.
var migrations = [FormatVersion]func(*sql.Tx) error{
	func(tx *sql.Tx) error {
		_, err := tx.ExecContext(background, firstSchema)
		return err
	},
	remask,
}

// errNotMigrated marks a sound file of an earlier format that could not be written.
var errNotMigrated = errors.New("cannot bring the database to the current format")

// prepare brings the file to the current format. It writes nothing to a file that it refuses.
func (db *DB) prepare(create bool) error {
	version, err := db.version(db.sql)
	switch {
	case err != nil:
		return err
	case version == 0 && !create:
		return fmt.Errorf("%w at %s", ErrNoDatabase, db.path)
	case create || version < FormatVersion:
		err = db.checkWhole()
	}
	if err == nil && version < FormatVersion {
		err = db.upgrade(version)
	}
	if err != nil || !create {
		return err
	}
	return db.chooseJournal()
}

// checkedBytes bounds the time that checkWhole takes. In a larger file, damage
// shows when it is read, and that ends the writing too.
const checkedBytes = 16 << 20

// checkWhole looks for damage before anything is written, which could spread it.
func (db *DB) checkWhole() error {
	if info, err := os.Stat(db.path); err != nil || info.Size() > checkedBytes {
		return db.explain(err)
	}
	return db.quickCheck()
}

func (db *DB) quickCheck() error {
	var verdict string
	if err := db.one(nil, &verdict, "PRAGMA quick_check(1)"); err != nil || verdict == "ok" {
		return err
	}
	return damaged(db.path, strings.ReplaceAll(verdict, "\n", " "))
}

func (db *DB) upgrade(from int) error {
	err := db.write(db.migrate)
	if from == 0 {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNotMigrated, err)
	}
	// Unused pages and the log still hold what was masked. Without room for this, the studies are whole all the same.
	_ = db.exec("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
	return nil
}

func (db *DB) migrate(tx *sql.Tx) error {
	version, err := db.version(tx) // another process may have been quicker
	if err != nil {
		return err
	}
	for _, migration := range migrations[version:] {
		if err := migration(tx); err != nil {
			return db.explain(err)
		}
	}
	_, err = tx.ExecContext(background,
		fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, FormatVersion))
	return db.explain(err)
}

// version returns the file's format, which is 0 for an empty database.
func (db *DB) version(q querier) (int, error) {
	var application, version, tables int
	err := each(q, []any{&application, &version, &tables}, func() error { return nil },
		"SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, "+
			"pragma_user_version")
	switch {
	case err != nil:
		return 0, db.explain(err)
	case application == 0 && version == 0 && tables == 0:
		return 0, nil
	case application != applicationID || version < 1:
		return 0, notOurs(db.path)
	case version > FormatVersion:
		return 0, fmt.Errorf("%s has format %d and this feedtune reads up to %d, so it %w; "+
			"update feedtune, or name another file with --db", db.path, version, FormatVersion, errRefused)
	}
	return version, nil
}

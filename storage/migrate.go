package storage

import (
	"database/sql"
	_ "embed"
	"fmt"
)

// FormatVersion is the format that this release writes. It is SQLite's user_version.
const FormatVersion = 1

// applicationID marks a SQLite file as ours: "feed".
const applicationID = 0x66656564

//go:embed schema.sql
var firstSchema string

// migrations[n] takes format n to n+1. A released one is never edited.
var migrations = [FormatVersion]string{firstSchema}

// prepare brings the file to the current format. It writes nothing to a file that it refuses.
func (db *DB) prepare(create bool) error {
	version, err := db.version(db.sql)
	switch {
	case err != nil:
		return err
	case version == 0 && !create:
		return fmt.Errorf("%w at %s", ErrNoDatabase, db.path)
	case version < FormatVersion:
		err = db.write(db.migrate)
	}
	if err != nil || !create {
		return err
	}
	return db.useWAL()
}

func (db *DB) migrate(tx *sql.Tx) error {
	version, err := db.version(tx) // another process may have been quicker
	if err != nil {
		return err
	}
	for _, migration := range migrations[version:] {
		if _, err := tx.ExecContext(background, migration); err != nil {
			return db.explain(err)
		}
	}
	_, err = tx.ExecContext(background, fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, FormatVersion))
	return db.explain(err)
}

// version returns the file's format, which is 0 for an empty database.
func (db *DB) version(q querier) (int, error) {
	var application, version, tables int
	err := each(q, []any{&application, &version, &tables}, func() error { return nil },
		"SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version")
	switch {
	case err != nil:
		return 0, db.explain(err)
	case application == 0 && version == 0 && tables == 0:
		return 0, nil
	case application != applicationID || version < 1:
		return 0, notOurs(db.path)
	case version > FormatVersion:
		return 0, fmt.Errorf("%s has format %d and this feedtune reads up to %d, so it was left as it is; "+
			"update feedtune, or name another file with --db", db.path, version, FormatVersion)
	}
	return version, nil
}

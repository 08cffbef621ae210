package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// errRefused is in the error for a file that must not be written to.
var errRefused = errors.New("was left as it is")

func notOurs(path string) error {
	return fmt.Errorf("%s is not a feedtune database, and %w; name another file with --db", path, errRefused)
}

func damaged(path, how string) error {
	return fmt.Errorf("the database %s is damaged (%s) and %w; name another with --db, and try `sqlite3 OLD .recover "+
		"| sqlite3 NEW` on this one",
		path, how, errRefused)
}

// explain adds the file and a remedy to an error of SQLite.
func (db *DB) explain(err error) error {
	if err == nil || errors.Is(err, errRefused) {
		return err
	}
	remedy := "check that it is whole, writable and has room, or name another with --db"
	switch text := strings.ToLower(err.Error()); {
	case strings.Contains(text, "not a database"):
		return notOurs(db.path)
	case strings.Contains(text, "malformed"):
		return damaged(db.path, err.Error())
	case strings.Contains(text, "disk is full"), strings.Contains(text, "no space"), strings.Contains(text, "quota"):
		remedy = "its disk is full. What was stored is safe: make room and resume the study, or name another file " +
			"with --db"
	case strings.Contains(text, "readonly"), strings.Contains(text, "read-only"),
		unix.Access(filepath.Dir(db.path), unix.W_OK) != nil:
		remedy = "it or its folder is read-only; name a file that you may write to with --db"
	case strings.Contains(text, "not implemented"), strings.Contains(text, "no locks"):
		remedy = "its file system has no locks; name a file on a local disk with --db"
	}
	return fmt.Errorf("the database %s: %w; %s", db.path, err, remedy)
}

// asSource replaces the advice on --db, which does not fit a file that is only read.
func asSource(path string, err error) error {
	if errors.Is(err, ErrNoDatabase) {
		return fmt.Errorf("%s is empty; copy it again from its machine", path)
	}
	cause, _, _ := strings.Cut(err.Error(), "; name another")
	if cause == err.Error() {
		return err
	}
	return fmt.Errorf("%s; copy it again from its machine", cause)
}

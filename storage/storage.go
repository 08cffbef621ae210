// Package storage keeps studies, trials and batch times in one SQLite file. It
// implements goptuna.Storage.
package storage

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/c-bata/goptuna"
	_ "github.com/mattn/go-sqlite3" // registers the driver
	"golang.org/x/sys/unix"
)

var (
	// ErrNoDatabase means that OpenExisting found no file, or an empty one.
	ErrNoDatabase = errors.New("there is no database")
	// ErrNoCgo is the error of a binary that was built without SQLite.
	ErrNoCgo = errors.New("this binary was built without cgo, so it has no SQLite and cannot store studies; " +
		"install a C compiler and build it again with CGO_ENABLED=1")
)

// A DB is an open database. Several goroutines and processes may use one file.
type DB struct {
	sql  *sql.DB
	path string
	// temporary is the folder of a copy, which is removed with it.
	temporary string
}

var _ goptuna.Storage = (*DB)(nil)

// DefaultPath returns $FEEDTUNE_DB, or else feedtune/feedtune.db in the XDG data folder.
func DefaultPath() (string, error) {
	if path := os.Getenv("FEEDTUNE_DB"); path != "" {
		return path, nil
	}
	data := os.Getenv("XDG_DATA_HOME")
	if !filepath.IsAbs(data) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w, so the database has no default place; name a file with --db", err)
		}
		data = filepath.Join(home, ".local", "share")
	}
	return filepath.Join(data, "feedtune", "feedtune.db"), nil
}

// Open opens the database at path, and creates it and its folder if need be. A
// file that is anything else is refused and left as it is.
func Open(path string) (*DB, error) { return open(path, true) }

// OpenExisting is Open for readers. It creates nothing.
func OpenExisting(path string) (*DB, error) { return open(path, false) }

func open(path string, create bool) (*DB, error) {
	if !Available {
		return nil, ErrNoCgo
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(filepath.Base(path), nodeMark) && hasLocalLocks(filepath.Dir(path)) {
		return openOnNode(path, create)
	}
	return openFile(path, create)
}

func openFile(path string, create bool) (*DB, error) {
	switch err := checkHeader(path); {
	case errors.Is(err, ErrNoDatabase) && create:
		if err := createPrivate(path); err != nil {
			return nil, fmt.Errorf("cannot create the database: %w; name another place with --db", err)
		}
	case err != nil:
		return nil, err
	}
	// Closing the last connection would move a killed process's log into the file,
	// so a file that has one is examined without the right to write.
	_, logErr := os.Stat(path + "-wal")
	if logErr == nil {
		if err := examine(path, create); err != nil {
			return nil, err
		}
	}
	options := ""
	if !create && logErr != nil && !exists(path+"-journal") && unix.Access(filepath.Dir(path), unix.W_OK) != nil {
		options = "&immutable=1" // SQLite could not make its index here, and nobody is writing
	}
	db, err := connect(path, options)
	if err != nil {
		return nil, err
	}
	if err = db.prepare(create); err == nil {
		return db, nil
	}
	if err = errors.Join(err, db.Close()); create || !errors.Is(err, errNotMigrated) {
		return nil, err
	}
	private, err := OpenCopy(path)
	if err != nil {
		return nil, err
	}
	return private.DB, nil
}

// createPrivate makes a file that only its owner can read. SQLite gives its log the same mode.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if exists(path) { // closing it would drop the locks of this process's other connections
		return nil
	}
	if file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600); err == nil {
		return file.Close()
	}
	return nil // SQLite fails too, and its error gets a remedy
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func connect(path, options string) (*DB, error) {
	source := url.URL{
		Scheme: "file", Path: path,
		RawQuery: "_busy_timeout=30000&_foreign_keys=on&_txlock=immediate&_sync=NORMAL" + options,
	}
	pool, err := sql.Open("sqlite3", source.String())
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(1)
	return &DB{sql: pool, path: path}, nil
}

func examine(path string, toWrite bool) error {
	db, err := connect(path, "&mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err = db.version(db.sql); err == nil && toWrite {
		err = db.checkWhole()
	}
	if errors.Is(err, errRefused) {
		return err
	}
	return nil // any other trouble shows again, or is gone once the log can be recovered
}

// checkHeader looks before SQLite does, which takes a file of one byte for an empty database.
func checkHeader(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return fmt.Errorf("%w at %s", ErrNoDatabase, path)
	}
	if err != nil {
		return fmt.Errorf("cannot open the database: %w; name another file with --db", err)
	}
	if !info.Mode().IsRegular() || info.Size() < 512 {
		return notOurs(path)
	}
	return nil
}

// Path returns the absolute path of the file.
func (db *DB) Path() string { return db.path }

// Close closes the file, and removes it if it is a copy.
func (db *DB) Close() error { return errors.Join(db.sql.Close(), os.RemoveAll(db.temporary)) }

// chooseJournal prefers a write-ahead log, with which readers and a writer work at
// once. Machines cannot share its index, so a network file system gets a rollback journal.
func (db *DB) chooseJournal() error {
	pragmas := "PRAGMA journal_mode = WAL"
	if database, _ := filepath.EvalSymlinks(db.path); onNetwork(filepath.Dir(database)) {
		pragmas = "PRAGMA journal_mode = DELETE; PRAGMA synchronous = FULL"
	}
	var err error
	for range 100 { // this pragma does not wait for other processes by itself
		if err = db.exec(pragmas); err == nil || !strings.Contains(err.Error(), "locked") {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// goptuna's interface carries no context, and a result should be stored even after Ctrl-C.
var background = context.Background()

// querier is a connection pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
}

func (db *DB) exec(query string, arguments ...any) error {
	_, err := db.sql.ExecContext(background, query, arguments...)
	return db.explain(err)
}

// one reads one row into target. If there is none it returns missing.
func (db *DB) one(missing error, target any, query string, arguments ...any) error {
	err := db.sql.QueryRowContext(background, query, arguments...).Scan(target)
	if errors.Is(err, sql.ErrNoRows) {
		return missing
	}
	return db.explain(err)
}

// each scans every row into targets and calls visit.
func each(q querier, targets []any, visit func() error, query string, arguments ...any) error {
	rows, err := q.QueryContext(background, query, arguments...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// write runs change in one transaction.
func (db *DB) write(change func(*sql.Tx) error) error {
	tx, err := db.sql.BeginTx(background, nil)
	if err != nil {
		return db.explain(err)
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback() // the first error is the one to report
		return err
	}
	return db.explain(tx.Commit())
}

package storage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// ErrRunning means that another process is running the study.
var ErrRunning = errors.New("another feedtune is running the study")

// LockStudy keeps other processes from running a study until unlock is called, or
// this process ends. The lock is on a file of its own beside the database, since
// closing any other descriptor of the database would drop SQLite's locks.
func (db *DB) LockStudy(name string) (unlock func(), err error) {
	database, err := filepath.EvalSymlinks(db.path)
	if err != nil {
		return nil, db.explain(err)
	}
	path := fmt.Sprintf("%s-running-%.6x", database, sha256.Sum256([]byte(name)))
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
		if err != nil {
			return nil, db.explain(err)
		}
		// Any other error is a file system without such locks, where we go on without one.
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
			_ = file.Close()
			return nil, fmt.Errorf("%w %q; wait for it, or choose another name", ErrRunning, name)
		}
		opened, _ := file.Stat()
		if named, _ := os.Stat(path); os.SameFile(opened, named) { // or its last holder has just removed it
			return func() { _, _ = os.Remove(path), file.Close() }, nil
		}
		_ = file.Close()
	}
}

package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A Copy is a private copy of a database, checked whole and in the current format. It must be closed.
type Copy struct{ *DB }

// OpenCopy only reads the file at path, whereas SQLite would recover its log and add an index beside it.
func OpenCopy(path string) (*Copy, error) {
	if !Available {
		return nil, ErrNoCgo
	}
	resolved, err := filepath.EvalSymlinks(path) // the log lies beside the file itself
	if err != nil {
		return nil, fmt.Errorf("%w; check the path", err)
	}
	if err := checkHeader(resolved); err != nil {
		return nil, asSource(path, err)
	}
	dir, err := os.MkdirTemp("", "feedtune-copy-")
	if err != nil {
		return nil, fmt.Errorf("cannot copy %s: %w; set TMPDIR to a folder that you may write to", path, err)
	}
	c := &Copy{}
	if err = copyAtRest(resolved, copyIn(dir)); err == nil {
		c.DB, err = connect(copyIn(dir), "&_sync=OFF")
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c.path, c.temporary = path, dir // the errors name the path
	if err = c.prepare(false); err == nil {
		err = c.quickCheck()
	}
	if err != nil {
		return nil, errors.Join(asSource(path, err), c.Close())
	}
	return c, nil
}

func copyIn(dir string) string { return filepath.Join(dir, "copy.db") }

var sideFiles = []string{"", "-wal", "-journal"}

// copyAtRest tries again if a running study writes meanwhile.
func copyAtRest(from, to string) error {
	state := func() (text string) {
		for _, suffix := range sideFiles {
			if info, err := os.Stat(from + suffix); err == nil {
				text += fmt.Sprintln(suffix, info.Size(), info.ModTime())
			}
		}
		return text
	}
	for range 10 {
		before := state()
		for _, suffix := range sideFiles {
			_ = os.Remove(to + suffix) // from the last try
			if err := copyFile(from+suffix, to+suffix); err != nil &&
				(suffix == "" || !errors.Is(err, fs.ErrNotExist)) {
				return fmt.Errorf("cannot copy %s: %w; check that you may read it, and that TMPDIR has room", from, err)
			}
		}
		if state() == before {
			return nil
		}
	}
	return fmt.Errorf("%s keeps changing; try again when its study has ended", from)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

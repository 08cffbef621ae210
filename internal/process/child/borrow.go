package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Borrow makes a folder, if it is absent, and keeps any other feedtune from removing it.
// What it made is removed with the Scratch, if it is then empty and nobody else has borrowed it.
func (s *Scratch) Borrow(dir string) error {
	for range 5 { // another feedtune may remove it before the lock is taken
		if s.makeFolders(dir) != nil {
			continue
		}
		folder, err := os.Open(dir)
		if err != nil {
			continue
		}
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_SH) // where there are no locks, nobody removes it
		held, _ := folder.Stat()
		if named, err := os.Stat(dir); err == nil && os.SameFile(held, named) {
			s.borrowed = append(s.borrowed, folder)
			return nil
		}
		_ = folder.Close()
	}
	return fmt.Errorf("cannot make the folder %s", dir)
}

func (s *Scratch) makeFolders(dir string) error {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := s.makeFolders(filepath.Dir(dir))
	if err == nil {
		err = os.Mkdir(dir, 0o750)
	}
	if err == nil {
		s.AlsoRemove(dir)
	}
	return err
}

// removeUnused removes a link, or an empty folder that nobody has borrowed.
func removeUnused(path string) {
	if folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW, 0); err == nil {
		defer folder.Close()
		if !lock(folder) {
			return
		}
	}
	_ = os.Remove(path) // a folder stays if it was used
}

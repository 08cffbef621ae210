package pythonhook

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// places are the folders that may hold the hook, best first.
var places = []func() (string, error){
	func() (string, error) {
		cache, err := os.UserCacheDir()
		return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), cache), "feedtune"), err
	},
	func() (string, error) { return privateFolder(os.TempDir()) },
}

// privateFolder returns this user's folder in one that all users share.
// Python runs what it holds, so no one else may be able to write to it.
func privateFolder(shared string) (string, error) {
	dir := filepath.Join(shared, fmt.Sprint("feedtune.hook.", os.Geteuid()))
	return dir, MakePrivate(dir)
}

// MakePrivate makes a folder whose name others can guess, or makes sure that one that exists is this user's alone.
func MakePrivate(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of this user alone", dir)
	}
	return nil
}

// writeFiles writes those that are missing or damaged, since cleaners of caches remove single files.
func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if found, err := os.ReadFile(path); err == nil && string(found) == text {
			continue
		}
		write := func(partial string) error { return os.WriteFile(partial, []byte(text), 0o640) }
		if err := replace(path, write); err != nil {
			return err
		}
	}
	return nil
}

// writeLinks is writeFiles for links to one target.
func writeLinks(dir string, names []string, target string) error {
	for _, name := range names {
		path := filepath.Join(dir, name)
		if found, _ := os.Readlink(path); found == target {
			continue
		}
		if err := replace(path, func(partial string) error { return os.Symlink(target, partial) }); err != nil {
			return err
		}
	}
	return nil
}

// replace renames a whole file into place, because the ranks of a job may all do this at once.
func replace(path string, create func(partial string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	partial := filepath.Join(filepath.Dir(path), ".partial-"+rand.Text())
	err := create(partial)
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial) // it may not exist
	}
	return err
}

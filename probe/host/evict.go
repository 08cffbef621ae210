package host

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Evict drops the named files, and the files under the named folders, from the
// page cache. It needs no privileges and touches no other file's cache.
func Evict(paths ...string) error {
	for _, path := range paths {
		root, err := filepath.EvalSymlinks(path)
		if err == nil {
			err = filepath.WalkDir(root, evictFile)
		}
		if err != nil {
			return fmt.Errorf("cannot drop %s from the page cache: %w", path, err)
		}
	}
	return nil
}

func evictFile(path string, _ fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil // a dangling link has nothing in the cache
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return dropCache(file)
}

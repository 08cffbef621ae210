package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// Evict drops the named files, and the files under the named folders, from the
// page cache. It needs no privileges and touches no other file's cache.
func Evict(paths ...string) error { return EvictContext(context.Background(), func(int) {}, paths...) }

// EvictContext is Evict until ctx ends. It calls progress with the number of files so far.
func EvictContext(ctx context.Context, progress func(files int), paths ...string) error {
	const atOnce, share = 8, 64
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	var files []string
	count := 0
	handOut := func() {
		own := files
		files, count = nil, count+len(files)
		group.Go(func() error { return evictFiles(running, own) })
		progress(count)
	}
	add := func(path string) error {
		if files = append(files, path); len(files) == share {
			handOut()
		}
		return running.Err()
	}
	for _, path := range paths {
		if err := eachFile(path, add); err != nil {
			group.Go(func() error { return cannotEvict(path, err) })
			break
		}
	}
	handOut()
	err := group.Wait()
	return cmp.Or(ctx.Err(), err)
}

// eachFile reads a folder in pieces, since sorting a million names cannot be interrupted. It follows a link only at the
// top.
func eachFile(path string, visit func(string) error) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return cmp.Or(err, visit(path))
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	for err == nil {
		var entries []fs.DirEntry
		entries, err = folder.ReadDir(1024)
		for _, entry := range entries {
			if child := filepath.Join(path, entry.Name()); entry.IsDir() {
				err = eachFile(child, visit)
			} else {
				err = visit(child)
			}
			if err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func evictFiles(ctx context.Context, paths []string) error {
	for _, path := range paths {
		if err := cmp.Or(ctx.Err(), evictFile(path)); err != nil {
			return cannotEvict(path, err)
		}
	}
	return nil
}

func evictFile(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // a dangling link has nothing in the cache
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return dropCache(file, info)
}

func cannotEvict(path string, err error) error {
	return fmt.Errorf("cannot drop %s from the page cache: %w", path, err)
}

package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// A MergedFile is what became of one source. With an Error, nothing of it was merged.
type MergedFile struct {
	File string `json:"file"`
	storage.Merged
	Error string `json:"error,omitempty"`
}

// Merge copies the studies of each file into db. A file that cannot be merged does not stop the others.
func Merge(ctx context.Context, db *storage.DB, paths []string) (files []MergedFile, err error) {
	failed := 0
	for _, path := range paths {
		if ctx.Err() != nil {
			return files, ctx.Err()
		}
		file := MergedFile{File: path}
		if file.Merged, err = mergeFile(db, path); err != nil {
			file.Merged, file.Error, failed = storage.Merged{}, err.Error(), failed+1
		}
		files = append(files, file)
	}
	if failed > 0 {
		return files, fmt.Errorf("%d of %d files could not be merged", failed, len(paths))
	}
	return files, nil
}

func mergeFile(db *storage.DB, path string) (storage.Merged, error) {
	source, err := storage.OpenCopy(path)
	if err != nil {
		return storage.Merged{}, err
	}
	defer source.Close()
	if _, err := loadLatest(source.DB, "", "", -1, readable); err != nil {
		return storage.Merged{}, fmt.Errorf("%s is damaged: %w; copy it again from its machine", path, err)
	}
	return db.Merge(source, sweep.Describe)
}

// readable finds damage inside a study's texts, which SQLite's own check cannot see.
func readable(db goptuna.Storage, name string) (struct{}, error) {
	_, err := tuner.Load(db, name)
	return struct{}{}, err
}

// TableOf reads the table of all sweeps in a file, and leaves the file untouched.
func TableOf(path string) (*sweep.Table, error) {
	source, err := storage.OpenCopy(path)
	if err != nil {
		return nil, err
	}
	table, err := sweep.Load(source.DB, "")
	return table, errors.Join(err, source.Close())
}

package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// nodeMark stands between a database's name and a node's, in the name of that node's own file.
const nodeMark = ".node-"

// definitionKey is the attribute that tells a study from others of its name.
const definitionKey = "feedtune.definition"

var hostname = os.Hostname

// openOnNode is open for a file system whose locks hold within one node only. Two nodes that wrote one file there
// would damage it, so each writes its own. A reader gets a private copy that holds the studies of all.
func openOnNode(path string, create bool) (*DB, error) {
	name, err := hostname()
	if err != nil {
		return nil, err
	}
	own := path + nodeMark + name + ".db"
	if !create {
		return openMerged(path, own)
	}
	isNew := !exists(own)
	db, err := openFile(own, true)
	if err == nil && isNew && exists(path) { // a study from before can then be resumed
		if err = db.mergeFile(path); err != nil {
			return nil, errors.Join(err, db.Close(), os.Remove(own))
		}
	}
	return db, err
}

func openMerged(path, own string) (*DB, error) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // without the folder there is no database, which is said below
	var files []fs.FileInfo
	for _, entry := range entries {
		name, base := entry.Name(), filepath.Base(path)
		isOurs := name == base || strings.HasPrefix(name, base+nodeMark) && strings.HasSuffix(name, ".db")
		if info, err := os.Stat(filepath.Join(filepath.Dir(path), name)); isOurs && err == nil && info.Size() > 0 {
			files = append(files, info)
		}
	}
	if files == nil {
		return openFile(path, false)
	}
	// The latest study is the one that was added last.
	slices.SortStableFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	all, err := OpenCopy(filepath.Join(filepath.Dir(path), files[0].Name()))
	if err != nil {
		return nil, err
	}
	for _, file := range files[1:] {
		// Another node's file may be in the middle of a long write.
		other := filepath.Join(filepath.Dir(path), file.Name())
		if err := all.mergeFile(other); err != nil && (other == own || other == path) {
			return nil, errors.Join(err, all.Close())
		}
	}
	all.path = path
	return all.DB, nil
}

func (db *DB) mergeFile(path string) error {
	source, err := OpenCopy(path)
	if errors.Is(err, ErrNoDatabase) {
		return nil
	} else if err != nil {
		return err
	}
	_, node, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".db"), nodeMark)
	describe := func(attributes map[string]string) (string, string) {
		return attributes[definitionKey], cmp.Or(node, "shared")
	}
	_, err = db.Merge(source, describe)
	return errors.Join(err, source.Close())
}

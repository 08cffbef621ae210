package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

func (d *Dataset) listLocal(ctx context.Context, source string) ([]*file, error) {
	paths := []string{source}
	if _, err := os.Stat(source); err != nil {
		if paths, err = expandBraces(source); err != nil {
			return nil, err
		}
	}
	var files []*file
	for _, path := range paths {
		found, err := filesAt(ctx, path)
		if err != nil {
			return nil, err
		}
		if len(found) == 1 && found[0].name == path && found[0].format.container == unknown {
			return nil, unknownFormat(path)
		}
		files = append(files, d.dataAmong(found)...)
	}
	return files, nil
}

// filesAt takes a path for a pattern only if nothing has that very name.
func filesAt(ctx context.Context, path string) ([]*file, error) {
	w := &walker{ctx: ctx, visited: map[string]bool{}}
	if _, err := os.Stat(path); err == nil || fixedStart(path) == path {
		err := w.walk(path, "")
		return w.files(), err
	}
	root := path
	for _, err := os.Stat(root); err != nil && root != filepath.Dir(root); _, err = os.Stat(root) {
		root = filepath.Dir(root)
	}
	w.pattern, _ = filepath.Rel(root, path) // root lies above it
	if err := w.walk(root, ""); err != nil {
		return nil, err
	}
	if files := matching(w.entries, w.pattern); len(files) > 0 {
		return files, nil
	}
	return nil,
		fmt.Errorf("no file matches the pattern %s; check it: * stays within a folder, and **/ is any number of them",
			path)
}

// A walker follows symbolic links, since datasets are often put together from them.
type walker struct {
	ctx context.Context
	// pattern, if set, spares the folders that it cannot lead into.
	pattern string
	// visited holds the folders seen so far, so that a loop of links ends.
	visited map[string]bool
	entries []entry
}

func (w *walker) files() []*file {
	files := make([]*file, len(w.entries))
	for i, e := range w.entries {
		files[i] = e.file
	}
	return files
}

// walk adds the files at path, whose key is its place below the root.
func (w *walker) walk(path, key string) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("cannot read the data: %w; check the path", err)
	}
	if !info.IsDir() {
		if info.Mode().IsRegular() {
			w.entries = append(w.entries, entry{key, &file{name: path, format: formatOf(path), size: info.Size()}})
		}
		return nil
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || w.visited[resolved] || key != "" && !w.mayLeadTo(key) {
		return err
	}
	w.visited[resolved] = true
	children, err := w.childrenOf(path)
	if err != nil {
		return fmt.Errorf("cannot list the data: %w", err)
	}
	for _, child := range children {
		name, key := filepath.Join(path, child.name), strings.TrimPrefix(key+"/"+child.name, "/")
		switch {
		case w.ctx.Err() != nil:
			return w.ctx.Err()
		case isUnlisted(w.pattern, key):
		case child.isRegular: // no stat: a folder may hold millions
			w.entries = append(w.entries, entry{key, &file{name: name, format: formatOf(child.name), size: -1}})
		default:
			if err := w.walk(name, key); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (w *walker) mayLeadTo(folder string) bool {
	parts := strings.Split(w.pattern, "/")
	for i, name := range strings.Split(folder, "/") {
		if w.pattern == "" || i == len(parts) || parts[i] == "**" {
			break
		}
		if found, _ := doublestar.Match(parts[i], name); !found {
			return false
		}
	}
	return !isUnlisted(w.pattern, folder+"/")
}

type child struct {
	name      string
	isRegular bool
}

// childrenOf reads a folder in pieces, so that it can be interrupted, and sorts it.
func (w *walker) childrenOf(path string) (children []child, err error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	for err == nil {
		var piece []fs.DirEntry
		if piece, err = folder.ReadDir(4096); w.ctx.Err() != nil {
			return nil, w.ctx.Err()
		}
		for _, e := range piece {
			children = append(children, child{e.Name(), e.Type().IsRegular()})
		}
		listed(w.ctx, len(w.entries)+len(children))
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(children, func(a, b child) int { return strings.Compare(a.name, b.name) })
	return children, nil
}

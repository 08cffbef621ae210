package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

func listLocal(source string) ([]*file, error) {
	paths := []string{source}
	if _, err := os.Stat(source); err != nil {
		if paths, err = expandBraces(source); err != nil {
			return nil, err
		}
	}
	var files []*file
	for _, path := range paths {
		found, err := walk(nil, path, map[string]bool{})
		if err != nil {
			return nil, err
		}
		if len(found) == 1 && found[0].name == path && found[0].format.container == unknown {
			return nil, unknownFormat(path)
		}
		files = append(files, dataAmong(found)...)
	}
	return files, nil
}

// walk follows symbolic links, since datasets are often put together from them.
// visited holds the folders seen so far, so that a loop of links ends.
func walk(files []*file, path string, visited map[string]bool) ([]*file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return files, fmt.Errorf("cannot read the data: %w; check the path", err)
	}
	if !info.IsDir() {
		if info.Mode().IsRegular() {
			files = append(files, &file{name: path, format: formatOf(path), size: info.Size()})
		}
		return files, nil
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || visited[resolved] {
		return files, err
	}
	visited[resolved] = true
	entries, err := os.ReadDir(path)
	if err != nil {
		return files, fmt.Errorf("cannot list the data: %w", err)
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch {
		case isHidden(entry.Name()):
		case entry.Type().IsRegular(): // no stat: a folder may hold millions
			files = append(files, &file{name: child, format: formatOf(entry.Name()), size: -1})
		default:
			if files, err = walk(files, child, visited); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return files, err
			}
		}
	}
	return files, nil
}

// A localHandle is an open file on this machine.
type localHandle struct {
	file   *os.File
	opened fs.FileInfo
}

func openLocal(path string) (*localHandle, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &localHandle{file, info}, nil
}

func (h *localHandle) read(_ context.Context, p []byte, offset int64) (int, error) {
	n, err := h.file.ReadAt(p[:max(0, min(int64(len(p)), h.opened.Size()-offset))], offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if now, err := h.file.Stat(); err != nil || now.Size() != h.opened.Size() || !now.ModTime().Equal(h.opened.ModTime()) {
		return 0, errors.Join(err, ErrChanged)
	}
	return n, nil
}

func (h *localHandle) about() about {
	return about{size: h.opened.Size(), version: strconv.FormatInt(h.opened.Size(), 10)}
}

func (h *localHandle) close() { _ = h.file.Close() }

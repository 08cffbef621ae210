// Package stream reads, decodes and batches images from folders and from tar
// shards in the WebDataset layout.
package stream

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Dataset is a list of image files and tar shards, resolved once.
type Dataset struct {
	files []string
}

// Open lists the images and shards at the given paths. Folders are searched to
// any depth; hidden files and files of other types are passed over.
func Open(paths ...string) (*Dataset, error) {
	dataset := &Dataset{}
	for _, path := range paths {
		before := len(dataset.files)
		if err := dataset.add(path, map[string]bool{}); err != nil {
			return nil, err
		}
		if len(dataset.files) == before {
			return nil, fmt.Errorf("%s holds no images (%s) and no tar shards; name a folder or a .tar file that does",
				path, strings.Join(imageTypes, ", "))
		}
	}
	if len(dataset.files) == 0 {
		return nil, errors.New("no path was given; name a folder of images, or tar shards")
	}
	return dataset, nil
}

// add follows symbolic links, since datasets are often put together from them.
// visited holds the folders seen so far, so that a loop of links ends.
func (d *Dataset) add(path string, visited map[string]bool) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("cannot read the data: %w; check the path", err)
	}
	if !info.IsDir() {
		if info.Mode().IsRegular() && isData(path) {
			d.files = append(d.files, path)
		}
		return nil
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || visited[resolved] {
		return err
	}
	visited[resolved] = true
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("cannot list the data: %w", err)
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch {
		case isHidden(entry.Name()):
		case entry.Type().IsRegular():
			if isData(child) { // no stat: a folder may hold millions
				d.files = append(d.files, child)
			}
		default:
			if err := d.add(child, visited); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func isData(name string) bool { return isShard(name) || isImage(name) }

// isHidden also catches the "._photo.jpg" files that macOS leaves in archives.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

func isShard(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), ".tar") || isCompressed(name)
}

func isCompressed(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz")
}

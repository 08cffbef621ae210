package stream

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
)

// fewPictures may be no more than the figures of a README.
const fewPictures = 20

// dataAmong keeps those files of a folder that are its data, and notes what it passes over.
func (d *Dataset) dataAmong(files []*file) []*file {
	files = slices.DeleteFunc(files, func(f *file) bool { return f.format.container == unknown })
	var images, tars, tables []*file
	for _, f := range files {
		switch {
		case f.format.container == loneImage:
			images = append(images, f)
		case f.format.container == tarShard:
			tars = append(tars, f)
		case !strings.HasPrefix(path.Base(f.name), "metadata."):
			tables = append(tables, f)
		}
	}
	kinds := []container{tarShard, loneImage}
	switch {
	case len(images)+len(tars) == 0:
		return files
	case len(tables) > len(tars) &&
		(len(tables) >= len(images) || len(images) <= fewPictures && bytesOf(tables) > bytesOf(images)):
		kinds = []container{parquetShard, jsonLines}
	case len(tars) >= len(images):
		kinds = []container{tarShard}
	}
	isOther := func(f *file) bool { return !slices.Contains(kinds, f.format.container) }
	first, all := slices.IndexFunc(files, isOther), len(files)
	if first >= 0 {
		other := files[first].name
		files = slices.DeleteFunc(files, isOther)
		d.choices = append(d.choices,
			fmt.Sprintf("Reading %d of %d files, such as %s, and passing over those like %s; a pattern such as '*%s' "+
				"chooses those",
				len(files), all, files[0].name, other, path.Ext(other)))
	}
	return files
}

func bytesOf(files []*file) (sum int64) {
	for _, f := range files {
		if f.size >= 0 {
			sum += f.size
		} else if info, err := os.Stat(f.name); err == nil {
			sum += info.Size()
		}
	}
	return sum
}

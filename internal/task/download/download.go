// Package download copies a part of a remote dataset, to weigh streaming against a local copy.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/stream"
)

// The copy ends with the file that passes one of these.
const enoughBytes, enoughTime = 1 << 30, 5 * time.Second

var fastest = stream.Options{Workers: 16, BufferSize: 4 << 20}

// A Copy is some files of a source, laid out as the source is. Links to them stand in for the rest.
type Copy struct {
	// Source names the copy as the remote source named the whole.
	Source string
	// Paths are the files that were really copied.
	Paths          []string
	Bytes, Samples int64
	Seconds        float64
	// TotalBytes is the whole dataset's size. It is Estimated where a listing gives no sizes.
	TotalBytes int64
	Estimated  bool
}

var errEnough = errors.New("enough")

// Part copies the first files of a source into dir.
func Part(ctx context.Context, source, dir string) (Copy, error) {
	dataset, err := stream.Opener{}.Open(ctx, source)
	if err != nil {
		return Copy{}, err
	}
	defer dataset.Close()
	files := dataset.Files()
	paths, pattern, err := layOut(source, files, dir)
	if err != nil {
		return Copy{}, err
	}
	c := Copy{Source: pattern}
	indexes := make([]int, len(files))
	for i := range indexes {
		indexes[i] = i
	}
	began := time.Now()
	err = dataset.Copy(ctx, indexes, fastest, func(i int, content io.Reader) error {
		written, err := save(paths[i], content, files[i].Bytes)
		files[i].Bytes, c.Bytes, c.Paths = written, c.Bytes+written, append(c.Paths, paths[i])
		if c.Seconds = time.Since(began).Seconds(); err == nil &&
			(c.Bytes >= enoughBytes || c.Seconds >= enoughTime.Seconds()) {
			return errEnough
		}
		return err
	})
	if err != nil && !errors.Is(err, errEnough) {
		return c, err
	}
	for i, file := range files {
		if c.TotalBytes += file.Bytes; file.Bytes < 0 {
			c.TotalBytes, c.Estimated = c.TotalBytes+1+c.Bytes/int64(len(c.Paths)), true
		}
		if i >= len(c.Paths) {
			if err := errors.Join(os.MkdirAll(filepath.Dir(paths[i]), 0o700),
				os.Symlink(c.Paths[i%len(c.Paths)], paths[i])); err != nil {
				return c, err
			}
		}
	}
	return c, c.countSamples(ctx)
}

var hubReference = regexp.MustCompile(`@refs/\w+/\w+`)

// layOut returns where each file goes, and the source's own pattern for those places.
func layOut(source string, files []stream.File, dir string) (paths []string, pattern string, err error) {
	source = hubReference.ReplaceAllString(stream.Shown(source), "@reference")
	fixed := strings.IndexAny(source, "{*?[")
	if fixed < 0 && path.Base(source) != path.Base(files[0].Name) { // a folder
		source = strings.TrimSuffix(source, "/") + "/"
	}
	if fixed < 0 {
		fixed = len(source)
	}
	root := source[:strings.LastIndexByte(source[:fixed], '/')+1]
	for _, file := range files {
		parts := strings.SplitN(file.Name, "/", strings.Count(root, "/")+1)
		if !filepath.IsLocal(parts[len(parts)-1]) {
			return nil, "", fmt.Errorf("%s cannot be the name of a local file", file.Name)
		}
		paths = append(paths, filepath.Join(dir, parts[len(parts)-1]))
	}
	return paths, dir + "/" + source[len(root):], nil
}

// save leaves a tenth of the free space alone.
func save(path string, content io.Reader, size int64) (int64, error) {
	var disk unix.Statfs_t
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), unix.Statfs(filepath.Dir(path), &disk)); err != nil {
		return 0, err
	}
	room := int64(float64(disk.Bavail) * float64(disk.Bsize) * 0.9)
	noRoom := fmt.Errorf("a shard does not fit in the %s that can be spared; name another disk with --or-download=DIR",
		humanize.IBytes(uint64(room)))
	if size > room {
		return 0, noRoom
	}
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	written, err := io.Copy(file, io.LimitReader(content, room))
	if written == room {
		err = noRoom
	}
	return written, errors.Join(err, file.Close())
}

func (c *Copy) countSamples(ctx context.Context) error {
	local, err := stream.Open(c.Paths...)
	if err != nil {
		return err
	}
	for batch, err := range local.Batches(ctx, stream.Options{Workers: 4, BufferSize: 1 << 20, Undecoded: true}) {
		if c.Samples += int64(len(batch)); err != nil {
			return err
		}
	}
	return nil
}

// A Verdict weighs streaming each epoch against one download and local epochs.
type Verdict struct {
	Local probe.Summary `json:"local"`
	// DiskBytes is the size of a whole copy, and CopiedBytes that of the part that was measured.
	DiskBytes   int64 `json:"disk_bytes"`
	Estimated   bool  `json:"disk_bytes_estimated"`
	CopiedBytes int64 `json:"copied_bytes"`

	DownloadSeconds    float64 `json:"download_seconds"`
	StreamEpochSeconds float64 `json:"stream_epoch_seconds"`
	LocalEpochSeconds  float64 `json:"local_epoch_seconds"`
	// Epochs is the length of the shortest job in which the copy wins. It is nil if the copy is not clearly faster.
	Epochs *int `json:"wins_from_epochs"`
}

// Weigh scales what was measured on the part to the whole dataset.
func (c Copy) Weigh(streamed, local probe.Summary) Verdict {
	scale := float64(c.TotalBytes) / float64(max(1, c.Bytes))
	samples := scale * float64(c.Samples)
	v := Verdict{
		Local: local, DiskBytes: c.TotalBytes, Estimated: c.Estimated, CopiedBytes: c.Bytes,
		DownloadSeconds: scale * c.Seconds, StreamEpochSeconds: samples / streamed.Rate,
		LocalEpochSeconds: samples / local.Rate,
	}
	if saved := v.StreamEpochSeconds - v.LocalEpochSeconds; saved > 0 &&
		(local.Low > streamed.Rate || streamed.High < local.Rate) && local.Rate > 1.02*streamed.Rate {
		v.Epochs = new(int(math.Floor(v.DownloadSeconds/saved)) + 1)
	}
	return v
}

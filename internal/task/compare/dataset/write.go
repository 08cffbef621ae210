package dataset

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/feedtune/feedtune/internal/base/textfile"
)

// labelsFile is written last.
const labelsFile = "labels.json"

// IsWritten reports whether Write has finished in dir.
func IsWritten(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, labelsFile))
	return err == nil
}

// Write puts the samples into dir, and keeps those that an interrupted call wrote. progress gets the number begun.
func (d *Dataset) Write(ctx context.Context, dir string, progress func(int)) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU() + 2)
	labels := make([]int, len(d.samples))
	for i := 0; i < len(d.samples) && running.Err() == nil; i++ {
		labels[i] = d.samples[i].label
		progress(i)
		group.Go(func() error {
			return writeSample(filepath.Join(dir, fmt.Sprintf("%04d/%08d.jpg", i/1000, i)), d.samples[i])
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	text, _ := json.Marshal(labels) // of numbers
	return textfile.Write(filepath.Join(dir, labelsFile), text)
}

func writeSample(path string, s sample) error {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		return nil
	}
	data, err := s.jpeg()
	if err != nil {
		return err
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path+".part", data, 0o640)); err != nil {
		return fmt.Errorf("%w; make room, or name another disk with --data-dir", err)
	}
	return os.Rename(path+".part", path)
}

package check

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/feedtune/feedtune/probe"
)

// Python is a factory or a script as a Subject.
type Python struct {
	Surveyor interface {
		Survey(ctx context.Context, config probe.Config, settings map[string]any) (folder string, err error)
	}
}

// Read implements Subject.
func (p Python) Read(ctx context.Context, order Order) (passes []Pass, err error) {
	folder, err := p.Surveyor.Survey(ctx, order.Config, map[string]any{
		"seed": order.Seed % (1 << 31), "epoch": order.Epoch, "seconds": order.Limit.Seconds(), "most_samples": mostSamples,
		"indices": order.Indices, "resume_after": order.ResumeAfter, "keep": order.Keep,
	})
	if err != nil {
		return nil, err
	}
	ranks, err := os.ReadDir(folder)
	for rank := range ranks {
		dir := filepath.Join(folder, strconv.Itoa(rank))
		pass := Pass{Saved: map[string][]byte{}}
		text, err := os.ReadFile(filepath.Join(dir, "pass.json"))
		if err == nil {
			err = json.Unmarshal(text, &pass)
		}
		files, _ := os.ReadDir(dir) // it was just read from
		for _, file := range files {
			if name, isSample := strings.CutPrefix(file.Name(), "sample-"); isSample && err == nil {
				pass.Saved[name], err = os.ReadFile(filepath.Join(dir, file.Name()))
			}
		}
		if err != nil {
			return nil, err
		}
		passes = append(passes, pass)
	}
	return passes, err
}

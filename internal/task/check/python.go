package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/feedtune/feedtune/probe"
)

// seedLimit keeps a seed within what every library takes.
const seedLimit = 1 << 31

// Python is a factory or a script as a Subject.
type Python struct {
	Surveyor interface {
		Survey(ctx context.Context, config probe.Config, settings map[string]any) (folder string, err error)
	}
}

// Read implements Subject.
func (p Python) Read(ctx context.Context, order Order) (passes []Pass, err error) {
	var seeds []uint64
	for _, seed := range order.RankSeeds {
		seeds = append(seeds, seed%seedLimit)
	}
	folder, err := p.Surveyor.Survey(ctx, order.Config, map[string]any{
		"seed": order.Seed % seedLimit, "epoch": order.Epoch, "seconds": order.Limit.Seconds(),
		"most_samples": cmp.Or(order.MostSamples, mostSamples),
		"indices":      order.Indices, "resume_after": order.ResumeAfter, "keep": order.Keep, "rank_seeds": seeds,
		"no_workers": order.NoWorkers,
		"idle_ns":    order.Idle, "locked_ns": order.Locked,
	})
	if failure, ok := errors.AsType[*probe.Failure](err); ok && failure.Code == probe.Timeout {
		if hang := hangIn(folder, failure); hang != nil {
			return nil, hang
		}
	}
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

// hangIn reads what the unfinished ranks had noted. It returns nil if one had no loader yet.
func hangIn(folder string, failure *probe.Failure) (least *Hang) {
	ranks, _ := os.ReadDir(folder) // there is none if Python did not start
	for _, rank := range ranks {
		dir, hang := filepath.Join(folder, rank.Name()), &Hang{Failure: failure}
		if _, err := os.Stat(filepath.Join(dir, "pass.json")); err == nil {
			continue
		}
		progress, _ := os.ReadFile(filepath.Join(dir, "progress")) // what is missing does not parse
		start, _ := os.ReadFile(filepath.Join(dir, "start.json"))
		isBuilt := json.Unmarshal(progress, &hang.Samples) == nil && json.Unmarshal(start, hang) == nil
		if !isBuilt {
			return nil
		}
		if least == nil || hang.Samples < least.Samples {
			least = hang
		}
	}
	return least
}

package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// savedSamples is how many records are kept to look at.
const savedSamples = 5

// Check reads a target's data under one configuration. saveTo, if set, is a new or empty folder for a few samples.
func Check(ctx context.Context, options Options, saveTo string) (check.Report, error) {
	if entries, err := os.ReadDir(saveTo); len(entries) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
		return check.Report{}, fmt.Errorf("--save-sample %s is not an empty folder; name a new one", saveTo)
	}
	if !options.Request.IsNamed() || options.Request.Replay != "" {
		return check.Report{}, errors.New("name what to check: a factory, data, or -- and a training script")
	}
	options.Request.ForCheck = true
	givenStartTimeout := options.StartTimeout // opening fills in the default
	opened, request, err := options.openOne(ctx, "check")
	if err != nil {
		return check.Report{}, err
	}
	defer opened.Close()
	if opened.Subject == nil {
		return check.Report{},
			errors.New("a program with placeholders shows no samples; check a factory, data or a PyTorch script")
	}
	settings := check.Options{
		Config: request.Config, Seed: request.Seed, Budget: cmp.Or(options.Budget, tuner.DefaultBudget),
		Say:      options.Request.Say,
		Patience: options.StartTimeout, IdleStart: givenStartTimeout,
	}
	if workers, has := settings.Config[probe.Workers].(int); has && workers < 2 &&
		options.Request.Knobs[probe.Workers] == "" {
		settings.Config[probe.Workers], settings.WorkersAssumed = 2, true
	}
	if saveTo != "" {
		settings.Keep = savedSamples
	}
	closeSingle := func() {}
	defer func() { closeSingle() }()
	if options.Request.Command == nil {
		settings.WithOneRank = func() (check.Subject, error) {
			single := options.Request
			single.Ranks = 0
			opened, err := target.Open(ctx, single, options.StartTimeout)
			if err != nil {
				return nil, err
			}
			closeSingle = opened.Close
			return opened.Subject, nil
		}
	}
	if _, isPython := opened.Subject.(check.Python); isPython {
		settings.Defaults, settings.Objective = opened.Defaults, opened.Objective
	}
	report, err := check.Run(ctx, opened.Subject, settings)
	if err != nil || saveTo == "" {
		return report, err
	}
	return report, saveSamples(saveTo, report.Saved)
}

func saveSamples(folder string, files map[string][]byte) error {
	err := os.MkdirAll(folder, 0o750)
	for name, content := range files {
		if strings.HasSuffix(name, ".txt") { // WebDataset puts the shard's address in every sample
			content = []byte(redact.Text(string(content)))
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name), content, 0o666)
		}
	}
	if err != nil {
		return fmt.Errorf("--save-sample: %w; name a folder that you may write to", err)
	}
	return nil
}

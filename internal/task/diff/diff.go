// Package diff compares the batches and the rates of two versions of a loader.
package diff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/probe"
)

// Limits say how far the two may differ.
type Limits struct {
	Batches   int
	Tolerance float64
	// Slowdown, if set, is the share by which the second may take longer.
	Slowdown struct{ Value *float64 }
}

// A Report is the answer.
type Report struct {
	// Batches is how many were the same, on the rank with the fewest. Largest is their largest difference.
	Batches int     `json:"same_batches"`
	Largest float64 `json:"largest_difference"`
	// Difference is nil if no batch differs beyond the tolerance.
	Difference *Difference `json:"difference"`
	// The rates are those of loading alone, and Gain is the second over the first.
	FirstRate  float64     `json:"first_samples_per_second"`
	SecondRate float64     `json:"second_samples_per_second"`
	Gain       abtest.Gain `json:"gain"`
	IsTooSlow  bool        `json:"too_slow"`
}

// A Difference is the first that was found. Its Batch counts from 1.
type Difference struct {
	Batch int    `json:"batch"`
	Rank  int    `json:"rank"`
	Field string `json:"field"`
	How   string `json:"how"`
}

// Failure returns nil if the second may take the first's place.
func (r Report) Failure() error {
	switch {
	case r.Difference != nil:
		return errors.New("the batches differ")
	case r.IsTooSlow:
		return errors.New("the second is slower than --max-slowdown allows")
	}
	return nil
}

// A Side is one version, with its own settings.
type Side struct {
	Subject check.Python
	Config  probe.Config
	Seed    uint64
}

// A Reference is the first version's batches, in a folder of the caller's.
type Reference struct {
	folder         string
	ranks, batches int
}

// result is what batch_log.py returns.
type result struct {
	Batches, Whole int
	IsLate         bool `json:"is_late"`
	Largest        float64
	Field, How     string
}

func (s Side) read(ctx context.Context, settings map[string]any) (folder string, results []result, err error) {
	settings["seed"] = s.Seed
	if folder, err = s.Subject.Surveyor.Survey(ctx, s.Config, settings); err != nil {
		return "", nil, err
	}
	ranks, err := os.ReadDir(folder)
	results = make([]result, len(ranks))
	for rank := range ranks {
		text, readErr := os.ReadFile(filepath.Join(folder, strconv.Itoa(rank), "pass.json"))
		err = errors.Join(err, readErr, json.Unmarshal(text, &results[rank]))
	}
	return folder, results, err
}

// Record keeps as many of the first version's batches as come within the limit.
func (s Side) Record(ctx context.Context, into string, limits Limits, limit time.Duration) (Reference, error) {
	folder, results, err := s.read(ctx, map[string]any{"logged_batches": limits.Batches, "seconds": limit.Seconds()})
	r := Reference{into, len(results), limits.Batches}
	for rank, found := range results {
		if found.IsLate {
			r.batches = min(r.batches, found.Batches)
		}
		if limits.Tolerance > 0 && found.Whole < found.Batches { // a digest cannot say by how much
			r.batches = min(r.batches, found.Whole)
		}
		if found.Batches == 0 {
			return r, errors.New("the first loader has no batch, so there is nothing to compare")
		}
		name := strconv.Itoa(rank)
		err = errors.Join(err, copyFile(filepath.Join(folder, name, "batches"), filepath.Join(into, name)))
	}
	return r, err
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err == nil {
		_, err = io.Copy(target, source)
	}
	return errors.Join(err, target.Close())
}

// Compare reads the second version, and returns a report without the rates.
func (s Side) Compare(ctx context.Context, with Reference, limits Limits) (Report, error) {
	_, results, err := s.read(ctx, map[string]any{
		"logged_batches": with.batches, "reference": with.folder, "tolerance": limits.Tolerance,
	})
	if err == nil && len(results) != with.ranks {
		err = fmt.Errorf("the first has %d ranks and the second %d; give both the same", with.ranks, len(results))
	}
	report := Report{Batches: with.batches}
	for rank, found := range results {
		if found.Field != "" && (report.Difference == nil || found.Batches < report.Batches) {
			report.Difference = &Difference{found.Batches + 1, rank, redact.Text(found.Field), found.How}
		}
		report.Batches, report.Largest = min(report.Batches, found.Batches), max(report.Largest, found.Largest)
	}
	return report, err
}

// AddRates finds the second too slow only if its interval shows that it is slower at all.
func (r *Report) AddRates(first, second []probe.Measurement, limits Limits) {
	before, after := abtest.OfAny(first), abtest.OfAny(second)
	r.FirstRate, r.SecondRate, r.Gain = before.Rate().Ratio, after.Rate().Ratio, abtest.Compare(before, after)
	most := limits.Slowdown.Value
	r.IsTooSlow = most != nil && 1/r.Gain.Ratio > 1+*most && r.Gain.High < 1
}

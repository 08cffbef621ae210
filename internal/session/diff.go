package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/internal/task/diff"
	"github.com/feedtune/feedtune/probe"
)

// Diff runs two versions of a job in turn, since both together may not fit into the GPU.
func Diff(ctx context.Context, sides [2]Options, limits diff.Limits) (report diff.Report, err error) {
	if limits.Batches < 1 || !(limits.Tolerance >= 0) {
		return report, errors.New("--batches takes a number above 0, and --tolerance one that is not negative")
	}
	if err := errors.Join(sides[0].Validate(), sides[1].Validate()); err != nil {
		return report, err
	}
	scratch, err := child.NewScratch()
	if err != nil {
		return report, err
	}
	defer scratch.Close()
	seed := 1 + *sides[0].Seed%(1<<30)
	// What a job draws before its loader is read, such as a split, must be the same too.
	err = errors.Join(os.Setenv("_FEEDTUNE_SEED", fmt.Sprint(seed)),
		os.Setenv("PYTHONHASHSEED", cmp.Or(os.Getenv("PYTHONHASHSEED"), "0")))
	var reference diff.Reference
	var probes [2][]probe.Measurement
	for i := 0; i < len(sides) && err == nil; i++ {
		probes[i], err = sides[i].readSide(ctx, i, seed, func(side diff.Side, limit time.Duration) (err error) {
			if i == 0 {
				reference, err = side.Record(ctx, scratch.Dir, limits, limit)
			} else {
				report, err = side.Compare(ctx, reference, limits)
			}
			return err
		})
	}
	if err == nil {
		report.AddRates(probes[0], probes[1], limits)
	}
	return report, err
}

// readSide has half of the budget for read, and then probes the loader alone.
func (o Options) readSide(
	ctx context.Context, number int, seed uint64, read func(diff.Side, time.Duration) error,
) ([]probe.Measurement, error) {
	o.Request.ForCheck, o.Budget = true, cmp.Or(o.Budget, time.Minute)/2
	opened, request, err := o.openOne(ctx, "diff")
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	subject, isPython := opened.Subject.(check.Python)
	if !isPython {
		return nil, fmt.Errorf("%s shows no batches to compare; give a factory or a PyTorch script", o.Request.Name())
	}
	if err := read(diff.Side{Subject: subject, Config: request.Config, Seed: seed}, o.Budget); err != nil {
		return nil, err
	}
	// With the same seeds, the second would find the first one's files in the page cache.
	request.Supply, request.Seed = true, (seed+uint64(1+number)*100)<<2
	return o.repeat(ctx, opened.Objective, opened, request)
}

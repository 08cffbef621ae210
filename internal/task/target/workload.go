package target

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/objectives/builtin"
	"github.com/feedtune/feedtune/probe"
)

// DefaultDataSize is what a workload generates unless told otherwise.
const DefaultDataSize = 1 << 30

// openWorkload generates the data, and has it dropped from the page cache before each probe.
func (t *Target) openWorkload(ctx context.Context, request Request, specs map[string]studies.Spec) error {
	workload, _ := builtin.WorkloadNamed(request.Workload) // Resolve has checked it
	dir, size := cmp.Or(request.DataDir, os.TempDir()),
		max(cmp.Or(request.DataSize, DefaultDataSize), int64(workload.SampleBytes))
	explain := func(err error) error {
		return cmp.Or(context.Cause(ctx),
			fmt.Errorf("cannot generate the data: %w; name a folder that you may write to with --data-dir, or a "+
				"smaller --data-size", err))
	}
	if err := host.CheckRoom(dir, size); err != nil {
		return explain(err)
	}
	scratch, err := child.NewScratchIn(dir)
	if err != nil {
		return explain(err)
	}
	t.Close = scratch.Close
	if request.Sources, err = workload.Generate(ctx, scratch.Dir, size); err != nil {
		return explain(err)
	}
	request.Cold = []string{ColdData}
	loader, err := t.openSources(ctx, request, specs)
	if err != nil {
		return err
	}
	loader.Apart()
	t.Defaults[probe.BatchSize], t.Defaults[probe.BufferSize] = workload.BatchSize, 1<<20
	ranges := map[string]probe.Values{
		probe.Prefetch: {2}, probe.BatchSize: {workload.BatchSize}, probe.BufferSize: {256 << 10, 1 << 20, 4 << 20},
	}
	// A worker holds its queue, a batch at either end of it, and twice that number of reads. The collector doubles it.
	perWorker := 2 * int64(4*workload.BatchSize*workload.SampleBytes+4*4<<20)
	for _, workers := range t.defaultValues(probe.Workers) {
		if n := workers.(int); n == 1 || n > 1 && int64(n)*perWorker <= t.Host.MemoryBytes/2 {
			ranges[probe.Workers] = append(ranges[probe.Workers], n)
		}
	}
	t.Space = spaceOf(t.Defaults, specs, func(knob string) probe.Values { return ranges[knob] })
	return nil
}

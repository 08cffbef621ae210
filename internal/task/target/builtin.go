package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/objectives/builtin"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/stream"
)

func (t *Target) openBuiltin(ctx context.Context, request Request, specs map[string]studies.Spec) error {
	if request.Sources == nil {
		scratch, err := child.NewScratch()
		if err != nil {
			return err
		}
		t.Close = scratch.Close
		if request.Sources, err = builtin.Generate(scratch.Dir); err != nil {
			return err
		}
	}
	loader, err := t.openSources(ctx, request, specs)
	if err != nil {
		return err
	}
	ranges := builtinRanges(t.Host)
	if loader.IsRemote() {
		t.Defaults[probe.BufferSize] = stream.DefaultRemoteBufferSize
		ranges[probe.BufferSize] = probe.Values{256 << 10, 1 << 20, 4 << 20, 16 << 20}
	}
	t.Space = spaceOf(t.Defaults, specs, func(knob string) probe.Values { return ranges[knob] })
	return nil
}

// openSources sets all but the space.
func (t *Target) openSources(
	ctx context.Context, request Request, specs map[string]studies.Spec,
) (*builtin.Objective, error) {
	t.Defaults, t.ReadBuffer = builtin.Defaults(), true
	if err := addBuiltinKnobs(t.Defaults, specs); err != nil {
		return nil, err
	}
	began := time.Now()
	loader, err := builtin.OpenWith(stream.WithListing(ctx, counting(request.Say, "Listing the data")),
		stream.Opener{RequesterPays: request.RequesterPays}, request.Sources...)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	t.listing = time.Since(began)
	for _, choice := range loader.Dataset().Choices() {
		request.Say(choice)
	}
	cold := request.eviction()
	if i := slices.Index(cold.paths, ColdData); i >= 0 {
		cold.paths = slices.Concat(cold.paths[:i], cold.paths[i+1:], localFiles(loader.Dataset()))
	}
	t.Objective, t.Subject = hostObjective{loader, loader.Versions, cold, t.presence}, check.Builtin{
		Dataset: loader.Dataset(), Ranks: request.Ranks,
	}
	return loader, nil
}

func localFiles(dataset *stream.Dataset) (paths []string) {
	for _, file := range dataset.Files() {
		if !file.Remote {
			paths = append(paths, file.Name)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// addBuiltinKnobs gives the knobs that exist only on request their first value as the baseline.
func addBuiltinKnobs(defaults probe.Config, specs map[string]studies.Spec) error {
	for knob, spec := range specs {
		_, standard := defaults[knob]
		switch {
		case knob == probe.BufferSize && spec.Allows(0):
			return errors.New(
				"--buffer-size: the built-in loader cannot read 0 bytes at once; give a size such as 64KiB")
		case standard:
			continue
		case knob == builtin.Decode && slices.ContainsFunc(spec.Values(), func(v any) bool {
			return v != true && v != false
		}):
			return errors.New("--param decode takes true or false")
		case knob == builtin.ShuffleBuffer && slices.ContainsFunc(spec.Values(), func(v any) bool {
			n, whole := v.(int)
			return !whole || n < 0
		}):
			return errors.New("--param shuffle_buffer takes numbers of samples, such as 1000")
		case knob != builtin.Decode && knob != builtin.ShuffleBuffer:
			return fmt.Errorf("the built-in loader has no knob %q; it has %v, %s and %s", knob,
				builtin.Defaults().Names(), builtin.ShuffleBuffer, builtin.Decode)
		}
		defaults[knob] = spec.First()
	}
	return nil
}

// builtinRanges gives up depth, then batch size, then workers, until the fullest
// queues take no more than a quarter of the memory.
func builtinRanges(machine host.Info) map[string]probe.Values {
	ranges := map[string]probe.Values{probe.BufferSize: {4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20}}
	for _, knob := range []string{probe.Workers, probe.Prefetch, probe.BatchSize} {
		ranges[knob] = studies.DefaultValues(knob, builtin.Defaults()[knob], machine)
	}
	fullest := func() int64 {
		top := probe.Config{}
		for knob, values := range ranges {
			top[knob] = values[len(values)-1]
		}
		return int64(top.Int(probe.Workers)*top.Int(probe.Prefetch)*top.Int(probe.BatchSize)) * builtin.SampleBytes
	}
	for _, knob := range []string{probe.Prefetch, probe.BatchSize, probe.Workers} {
		keep := slices.Index(ranges[knob], builtin.Defaults()[knob]) + 1
		for len(ranges[knob]) > keep && machine.MemoryBytes > 0 && fullest() > machine.MemoryBytes/4 {
			ranges[knob] = ranges[knob][:len(ranges[knob])-1]
		}
	}
	return ranges
}

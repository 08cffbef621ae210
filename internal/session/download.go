package session

import (
	"context"
	"errors"
	"maps"
	"path/filepath"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/task/download"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/builtin"
	"github.com/feedtune/feedtune/probe"
)

// remoteSource returns the address that a target streams and, for a factory, the parameter that takes it.
func remoteSource(
	request target.Request, opened *target.Target, config probe.Config,
) (address, parameter string, err error) {
	if len(request.Sources) == 1 && target.IsAddress(request.Sources[0]) {
		return request.Sources[0], "", nil
	}
	parameters := probe.Config{}
	maps.Copy(parameters, opened.Parameters)
	maps.Copy(parameters, config)
	found := 0
	for name, value := range parameters {
		if text, _ := value.(string); target.IsAddress(text) {
			address, parameter, found = text, name, found+1
		}
	}
	if found != 1 {
		err = errors.New("--or-download needs one remote source: the target itself, or one parameter whose value is " +
			"the shards' address and may be a local path too")
	}
	return address, parameter, err
}

// weighDownload copies a part of the data and probes the same configuration on it, from a cold cache.
func (o *Options) weighDownload(
	ctx context.Context, opened *target.Target, request probe.Request, streamed probe.Summary,
) (*download.Verdict, error) {
	address, parameter, _ := remoteSource(o.Request, opened, request.Config) // Probe has checked it
	scratch, err := child.NewScratchIn(o.DownloadTo)
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	o.Request.Say("Copying a part of the data to " + scratch.Dir)
	part, err := download.Part(ctx, address, filepath.Join(scratch.Dir, "copy"))
	if err != nil {
		return nil, err
	}
	objective := opened.Objective
	if request.Config = maps.Clone(request.Config); parameter != "" {
		request.Config[parameter] = part.Source
	} else if objective, err = builtin.OpenContext(ctx, part.Source); err != nil {
		return nil, err
	}
	_ = host.Evict(part.Paths...) // where that cannot be done, the result says that the cache was warm
	probes, err := o.repeat(ctx, objective, opened, request)
	if err != nil {
		return nil, err
	}
	return new(part.Weigh(streamed, probe.Summarize(streamed.Config, probes))), nil
}

package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/download"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/probe"
)

// DefaultProbeBudget is the most that Probe takes from its first batch, unless told otherwise.
const DefaultProbeBudget = 30 * time.Second

// A ProbeResult is what a study's best holds, with the probes' warnings.
type ProbeResult struct {
	probe.Summary
	Warnings []probe.Warning   `json:"warnings"`
	Download *download.Verdict `json:"download,omitempty"`
}

// Probe measures one configuration. It stores nothing.
func Probe(ctx context.Context, options Options) (ProbeResult, error) {
	if info, err := os.Stat(options.DownloadTo); options.DownloadTo != "" && (err != nil || !info.IsDir()) {
		return ProbeResult{},
			fmt.Errorf("--or-download: %s is no folder; name one on the disk that would hold the copy",
				options.DownloadTo)
	}
	opened, request, err := options.openOne(ctx, "probe")
	if err != nil {
		return ProbeResult{}, err
	}
	defer opened.Close()
	if _, _, err := remoteSource(options.Request, opened, request.Config); err != nil && options.DownloadTo != "" {
		return ProbeResult{}, err
	}
	probes, err := options.repeat(ctx, opened.Objective, opened, request)
	if err != nil {
		return ProbeResult{}, err
	}
	result := ProbeResult{
		Summary:  probe.Summarize(request.Config, probes),
		Warnings: append([]probe.Warning{}, probe.CommonWarnings(probes)...),
	}
	for _, name := range options.Limits.Broken(result.Summary) {
		result.Warnings = append(result.Warnings,
			probe.Warning{Code: advice.OverLimit, Message: "it " + options.Limits.Explain(name, result.Summary)})
	}
	if options.DownloadTo != "" {
		result.Download, err = options.weighDownload(ctx, opened, request, result.Summary)
	}
	return result, err
}

// openOne opens the target for one configuration: its defaults, with the knobs that were given.
func (o *Options) openOne(ctx context.Context, command string) (*target.Target, probe.Request, error) {
	definition, err := o.definition()
	if err != nil {
		return nil, probe.Request{}, err
	}
	for knob, text := range o.Request.Knobs {
		if spec, _ := studies.ParseSpec(knob, text); len(spec.Values()) > 1 { // definition has checked the text
			return nil, probe.Request{},
				fmt.Errorf("%s measures one configuration, and %s gives several values; give one, or use tune",
					command, o.Request.FlagOf(knob))
		}
	}
	opened, err := o.open(ctx)
	if err != nil {
		return nil, probe.Request{}, err
	}
	config := maps.Clone(opened.Defaults)
	for _, knob := range opened.Space {
		if _, given := o.Request.Knobs[knob.Name]; given {
			config[knob.Name] = knob.Values[0]
		}
	}
	return opened, probe.Request{Config: config, Step: o.Step, Seed: definition.Seed}, nil
}

func (o *Options) repeat(
	ctx context.Context, objective probe.Objective, opened *target.Target, request probe.Request,
) ([]probe.Measurement, error) {
	return probe.RepeatWithin(ctx, objective, request, cmp.Or(o.Budget, DefaultProbeBudget),
		max(time.Second, o.StartTimeout-opened.StartUp),
		probe.Plan{MaxMemory: o.Limits.MaxMemory(opened.Host), MaxRequests: o.MaxRequests})
}

package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// cancelGrace is how long a loader may take to shut down once the probe has been cancelled, or has failed.
const cancelGrace = time.Second

// Run implements probe.Objective. A job that comes to its end before the probe has a rate is
// started again, if there is time. If it is too short even then, its whole run is the measurement.
func (c *Client) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	defer c.traffic.follow(recorder)()
	profile := profileFolder(request, c.options.Scratch.Dir)
	if profile != "" {
		defer func() { recorder.Profile(readProfile(profile)) }()
	}
	began := time.Now()
	for c.takeVariables(request.Config); ; began = time.Now() {
		fresh := !c.Running()
		if err := c.Start(ctx); err != nil {
			return err
		}
		if fresh {
			recorder.Started(time.Since(began))
		}
		c.watch(recorder)
		c.ranks.Send(run{
			reading: c.reading(request), Step: request.Step,
			Lockstep: c.options.Lockstep && c.ranks.count() > 1, Audit: request.Audit, Cached: request.Cached,
			Supply: request.Supply, Profile: profile,
			Compares: request.Against != nil, Cache: c.cacheFor(request),
			TimesFiles: c.options.Cache.Bytes > 0 && len(c.options.Cache.Fetcher) > 0,
		})
		err := c.relay(ctx, request.Config, recorder)
		if _, gone := errors.AsType[errGone](err); !gone {
			return c.endTrial(ctx, err, recorder)
		}
		if err := c.fail(err); err != nil || recorder.JobEnded(fresh, c.startTime) {
			return err
		}
		recorder.Restart()
	}
}

func (c *Client) cacheFor(request probe.Request) *cacheTrial {
	trial := cacheTrial{c.options.Cache, request.Epoch == probe.LaterEpoch, request.Epoch != probe.WithoutCache}
	trial.Options.ReadAheadFiles = request.Config.Int(probe.ReadAheadFiles)
	if !trial.Caches && trial.Options.ReadAheadFiles == 0 {
		return nil
	}
	return &trial
}

func (c *Client) watch(recorder *probe.Recorder) {
	processes := c.launcher.Processes()
	for _, process := range processes {
		process.ForgetOutput()
	}
	switch {
	case c.options.InParent:
		recorder.Watch(os.Getppid())
	case len(processes) == 1:
		recorder.Watch(processes[0].Pid())
	default:
		recorder.Watch(os.Getpid()) // all are under it
	}
}

// relay passes the events on until the recorder has enough. The first rank's loader stands for all.
func (c *Client) relay(ctx context.Context, config probe.Config, recorder *probe.Recorder) error {
	ranks := int64(max(1, c.ranks.countHere()))
	merger := newMerger(c.ranks.count(), c.options.Lockstep)
	waits := make(rankWaits, c.ranks.count())
	if spread, ok := c.launcher.(Spread); ok && spread.OwnNode() != "" {
		spread.UseElsewhere()
		defer func() { recorder.Nodes(waits.byNode(c.ranks.nodes, spread.OwnNode()), spread.UseElsewhere()) }()
	}
	for {
		a := c.ranks.next(ctx)
		switch event := a.event.(type) {
		case nil:
			return a.err
		case *paused:
			recorder.Paused()
		case *payload:
			if a.rank == 0 {
				recorder.Payload(probe.Payload{
					SharedBytes: event.SharedBytes * ranks, PrivateBytes: event.PrivateBytes * ranks,
					SharedParts: event.SharedParts,
				})
			}
		case *built:
			if a.rank == 0 {
				recorder.Loader(c.loaderOf(event, config))
			}
		case *batches:
			for _, row := range event.Rows {
				batch := probe.Batch{
					End: time.Duration(row[0]), Wait: time.Duration(row[1]), Samples: int(row[2]),
					NewEpoch: row[3] != 0,
				}
				merger.add(a.rank, batch)
				waits[a.rank].add(batch)
			}
			for batch, ready := merger.next(); ready; batch, ready = merger.next() {
				if !recorder.Batch(batch) {
					return nil
				}
			}
		}
	}
}

func (c *Client) loaderOf(event *built, config probe.Config) probe.Loader {
	facts, ranks, workers := event.Facts, c.ranks.count(), config.Int(probe.Workers)
	loader := probe.Loader{
		Effective:       facts.Effective,
		FactoryTime:     event.FactoryTime,
		EpochSamples:    facts.EpochSamples * ranks,
		RestartsWorkers: facts.RestartsWorkers,
		Shards:          facts.Shards,
		Offers:          slices.DeleteFunc(facts.Offers, c.launcher.Owns),
		Opaque:          facts.Opaque,
		StepBatches:     event.StepBatches,
		FillSamples:     config.Int(probe.BufferSize) * max(1, workers) * ranks,
	}
	if !facts.ForksWorkers { // each worker may take as long as our own imports did
		loader.WorkerImports = 2 * c.startTime * time.Duration(1+workers*c.ranks.countHere()/runtime.GOMAXPROCS(0))
	}
	return loader
}

// endTrial ends the processes too, if they can serve no other.
func (c *Client) endTrial(ctx context.Context, err error, recorder *probe.Recorder) error {
	holdOnce := sync.OnceFunc(func() { c.ranks.Send(hold{}) })
	if err == nil {
		recorder.Fill(ctx, holdOnce)
	}
	if _, ended := errors.AsType[*probe.Failure](context.Cause(ctx)); ended || err != nil && ctx.Err() == nil {
		return c.fail(cmp.Or(err, context.Cause(ctx)))
	}
	stopErr := c.stop(ctx, holdOnce, recorder)
	if stopErr == nil {
		return err
	}
	if errors.Is(stopErr, context.DeadlineExceeded) || errors.Is(stopErr, context.Canceled) {
		stopErr = c.launcher.Processes()[0].Failure("the loader stood still while its queues filled", "")
		c.End(0)
	} else {
		stopErr = c.fail(stopErr)
	}
	return cmp.Or(err, shortageOnly(stopErr))
}

// stop has ranks in lockstep switch after the same batch, since one that waited
// for the next trial would hang the others in their all-reduce.
func (c *Client) stop(ctx context.Context, holdOnce func(), recorder *probe.Recorder) error {
	ctx, cancel := graceAfter(ctx, c.options.StopGrace)
	defer cancel()
	var stop Stop
	if c.options.Lockstep {
		holdOnce()
		all, err := collect[held](ctx, c.ranks)
		if err != nil {
			return err
		}
		for _, rank := range all {
			stop.After = max(stop.After, rank.Fetched)
		}
	}
	c.ranks.Send(stop)
	all, err := collect[stopped](ctx, c.ranks)
	if err != nil {
		return err
	}
	maps.Copy(c.versions, all[0].Versions)
	recorder.Fingerprints(all[0].Fingerprints)
	recorder.Symptoms(all[0].Symptoms)
	if use := all[0].Cache; use != nil {
		recorder.CacheUse(*use)
	}
	var comparisons []probe.Comparison
	for _, rank := range all {
		recorder.GPUMemory(rank.GPUMemory)
		if rank.Comparison != nil {
			comparisons = append(comparisons, *rank.Comparison)
		}
	}
	if comparisons != nil {
		recorder.Comparison(overRanks(comparisons))
	}
	if doubt := all[0].Doubt; doubt != "" {
		recorder.Warn(probe.Warning{
			Code: probe.AmbiguousBatch, Message: doubt + "; settle it with --count-by PATH or --samples-per-batch N",
		})
	}
	return nil
}

// shortageOnly keeps what went wrong after the last batch only if the full queues
// caused it. A stream that aborts because it was left half read has not failed.
func shortageOnly(err error) error {
	if failure, ok := errors.AsType[*probe.Failure](probe.Redacted(err)); ok && failure.IsShortage() {
		return failure
	}
	return nil
}

// graceAfter returns a context for shutting down. It outlasts ctx, though not by long.
func graceAfter(ctx context.Context, grace time.Duration) (context.Context, func()) {
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, cancel) })
	return limited, func() {
		stop()
		cancel()
	}
}

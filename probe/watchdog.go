package probe

import (
	"context"
	"fmt"
	"time"

	"github.com/feedtune/feedtune/internal/host"
)

// UsualStall is the longest that sound loaders are known to stand idle: `datasets` sleeps 5 s between groups of shards.
const UsualStall = 6 * time.Second

const (
	tick = 50 * time.Millisecond
	// activityInterval is how often a silent loader is checked for signs of work.
	activityInterval = 250 * time.Millisecond
	// A silent loader is at work if it takes this share of a core, or has grown this much.
	busyShare, busyGrowth = 0.15, 1 << 20
	// samplingPause is how many times longer than a reading the next one waits, since each locks the loader's page
	// tables.
	samplingPause = 200
)

// A watchdog ends a live probe that runs out of time, hangs, or is about to exhaust the memory.
type watchdog struct {
	*Recorder
	memory                  *MemoryGuard
	firstSpareShared        int64
	sampledAt, samplingTook time.Duration

	activity           host.Activity
	activityAt, busyAt time.Duration
}

func watch(ctx context.Context, r *Recorder, cancel context.CancelCauseFunc) {
	w := &watchdog{Recorder: r, memory: NewMemoryGuard(), firstSpareShared: host.SpareSharedMemory()}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, check := range []func(context.Context) error{
			w.checkSpareMemory, w.checkOwnMemory, w.checkRefusals, w.checkTime,
		} {
			if err := check(ctx); err != nil {
				cancel(err)
				return
			}
		}
	}
}

func (w *watchdog) checkSpareMemory(context.Context) error {
	if failure := w.memory.Check(); failure != nil {
		return failure
	}
	return nil
}

func (w *watchdog) checkOwnMemory(ctx context.Context) error {
	pid, most, since := w.sampler.watched(), w.plan.MaxMemory, w.elapsed()-w.sampledAt
	if pid == 0 {
		return nil
	}
	due := since > max(activityInterval, samplingPause*w.samplingTook)
	if w.plan.Soak > 0 {
		due = since > max(w.plan.Soak/soakReadings, 20*w.samplingTook)
	}
	if !due && most > 0 && since > 5*w.samplingTook {
		due = host.ReadActivity(pid).ResidentBytes+max(0, w.firstSpareShared-host.SpareSharedMemory()) > most
	}
	if !due {
		return nil
	}
	began := w.elapsed()
	used := w.sampler.sample(ctx, began, w.plan.Soak > 0).Memory.Used
	w.sampledAt = w.elapsed()
	w.samplingTook = w.sampledAt - began
	if most == 0 || used <= most {
		return nil
	}
	return &Failure{Code: OutOfMemory, Message: fmt.Sprintf("the probe was ended at %s of memory, over the limit of %s",
		host.Memory.Format(used), host.Memory.Format(most))}
}

func (w *watchdog) checkRefusals(context.Context) error { return w.traffic.verdict() }

func (w *watchdog) checkTime(context.Context) error {
	now, heard := w.elapsed(), time.Duration(w.lastHeard.Load())
	longestGap := time.Duration(w.longestGap.Load())
	patience, idlePatience := w.plan.Patience, w.plan.IdlePatience
	if heard < 0 {
		patience, idlePatience = w.plan.StartPatience, w.plan.IdleStartPatience
	}
	silence := now - max(0, heard)
	idle := w.idleFor(now, heard)
	seemsHung := idle > activityInterval && silence > 2*longestGap
	if giveUp := w.giveUpAt.Load(); seemsHung && idlePatience > 0 && giveUp >= 0 {
		w.giveUpAt.CompareAndSwap(giveUp, giveUp+int64(tick)) // it is for slow loaders, and would hide a hang
	}
	switch outOfTime := w.TimeLeft() == 0; {
	case patience > 0 && silence > patience,
		idlePatience > 0 && idle > max(idlePatience, 3*longestGap),
		outOfTime && heard >= 0 && idle > max(UsualStall, 3*longestGap):
		return &Failure{Code: Timeout,
			Message: fmt.Sprintf("no batch arrived for %s", silence.Truncate(100*time.Millisecond)),
			Remedy:  "Look for a deadlock in the loader. If it is only slow to start, raise --start-timeout."}
	case outOfTime:
		w.lastSilence = silence
		return ErrOutOfTime
	}
	return nil
}

// idleFor returns how long the loader has neither delivered nor worked. Imports
// and a filling shuffle buffer take CPU or memory, and a deadlock takes neither.
func (w *watchdog) idleFor(now, heard time.Duration) time.Duration {
	pid, ready := w.sampler.watched(), time.Duration(w.readyAt.Load())
	if heard >= 0 {
		ready = heard
	}
	if pid == 0 || ready < 0 || now-ready < activityInterval {
		return 0
	}
	if now-w.activityAt >= activityInterval {
		activity := host.ReadActivity(pid)
		isFirst := w.activityAt < ready
		busy := activity.CPUSeconds-w.activity.CPUSeconds > busyShare*(now-w.activityAt).Seconds() ||
			activity.ResidentBytes > w.activity.ResidentBytes+busyGrowth
		if activity.ResidentBytes == 0 || busy && !isFirst {
			w.busyAt = now
		}
		if !isFirst && !busy {
			activity.ResidentBytes = w.activity.ResidentBytes // slow growth adds up
		}
		w.activity, w.activityAt = activity, now
	}
	return w.activityAt - max(ready, w.busyAt)
}

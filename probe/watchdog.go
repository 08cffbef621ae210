package probe

import (
	"context"
	"fmt"
	"time"

	"github.com/feedtune/feedtune/probe/host"
)

// UsualStall is the longest that sound loaders are known to stand idle: `datasets` sleeps 5 s between groups of shards.
const UsualStall = 6 * time.Second

const (
	tick = 50 * time.Millisecond
	// pulseInterval is how often a silent loader is checked for signs of work.
	pulseInterval = 250 * time.Millisecond
	// A silent loader is at work if it takes this share of a core, or has grown this much.
	busyShare, busyGrowth = 0.15, 1 << 20
	// weighingPause is how many times longer than a reading the next one waits, since each locks the loader's page tables.
	weighingPause = 200
)

// A watchdog ends a live probe that runs out of time, hangs, or is about to exhaust the memory.
type watchdog struct {
	*Recorder
	// reserve is the memory that is left to the rest of the machine.
	reserve, lastSpare, firstSpareShared int64
	weighedAt, weighingTook              time.Duration

	pulse           host.Pulse
	pulseAt, busyAt time.Duration
}

func watch(ctx context.Context, r *Recorder, cancel context.CancelCauseFunc) {
	spare, total := host.SpareMemory()
	w := &watchdog{Recorder: r, reserve: min(max(total/20, 128<<20), 4<<30, spare/4), lastSpare: spare, firstSpareShared: host.SpareSharedMemory()}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, check := range []func(context.Context) error{w.checkSpareMemory, w.checkOwnMemory, w.checkRefusals, w.checkTime} {
			if err := check(ctx); err != nil {
				cancel(err)
				return
			}
		}
	}
}

// checkSpareMemory acts while the kill still has time to work, even if the loader keeps growing as fast.
func (w *watchdog) checkSpareMemory(context.Context) error {
	spare, total := host.SpareMemory()
	drop := max(0, w.lastSpare-spare)
	w.lastSpare = spare
	if total == 0 || spare-3*drop >= w.reserve {
		return nil
	}
	return &Failure{Code: OutOfMemory, Message: fmt.Sprintf("the probe was ended with %s of memory left, before the kernel would have killed a process",
		host.Memory.Format(spare))}
}

func (w *watchdog) checkOwnMemory(ctx context.Context) error {
	pid, most, since := w.scale.watched(), w.plan.MaxMemory, w.elapsed()-w.weighedAt
	if pid == 0 {
		return nil
	}
	due := since > max(pulseInterval, weighingPause*w.weighingTook)
	if w.plan.Soak > 0 {
		due = since > max(w.plan.Soak/soakReadings, 20*w.weighingTook)
	}
	if !due && most > 0 && since > 5*w.weighingTook {
		due = host.TakePulse(pid).ResidentBytes+max(0, w.firstSpareShared-host.SpareSharedMemory()) > most
	}
	if !due {
		return nil
	}
	began := w.elapsed()
	used := w.scale.weigh(ctx, began, w.plan.Soak > 0).Memory.Used
	w.weighedAt = w.elapsed()
	w.weighingTook = w.weighedAt - began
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
	seemsHung := idle > pulseInterval && silence > 2*longestGap
	if giveUp := w.giveUpAt.Load(); seemsHung && idlePatience > 0 && giveUp >= 0 {
		w.giveUpAt.CompareAndSwap(giveUp, giveUp+int64(tick)) // it is for slow loaders, and would hide a hang
	}
	switch outOfTime := w.TimeLeft() == 0; {
	case patience > 0 && silence > patience,
		idlePatience > 0 && idle > max(idlePatience, 3*longestGap),
		outOfTime && heard >= 0 && idle > max(UsualStall, 3*longestGap):
		return &Failure{Code: Timeout, Message: fmt.Sprintf("no batch arrived for %s", silence.Truncate(100*time.Millisecond)),
			Remedy: "Look for a deadlock in the loader. If it is only slow to start, raise --start-timeout."}
	case outOfTime:
		w.lastSilence = silence
		return ErrOutOfTime
	}
	return nil
}

// idleFor returns how long the loader has neither delivered nor worked. Imports
// and a filling shuffle buffer take CPU or memory, and a deadlock takes neither.
func (w *watchdog) idleFor(now, heard time.Duration) time.Duration {
	pid, ready := w.scale.watched(), time.Duration(w.readyAt.Load())
	if heard >= 0 {
		ready = heard
	}
	if pid == 0 || ready < 0 || now-ready < pulseInterval {
		return 0
	}
	if now-w.pulseAt >= pulseInterval {
		pulse := host.TakePulse(pid)
		isFirst := w.pulseAt < ready
		busy := pulse.CPUSeconds-w.pulse.CPUSeconds > busyShare*(now-w.pulseAt).Seconds() || pulse.ResidentBytes > w.pulse.ResidentBytes+busyGrowth
		if pulse.ResidentBytes == 0 || busy && !isFirst {
			w.busyAt = now
		}
		if !isFirst && !busy {
			pulse.ResidentBytes = w.pulse.ResidentBytes // slow growth adds up
		}
		w.pulse, w.pulseAt = pulse, now
	}
	return w.pulseAt - max(ready, w.busyAt)
}

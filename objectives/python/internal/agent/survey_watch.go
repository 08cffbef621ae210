package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

const (
	// watchInterval is long enough that a background thread's tick does not pass for work.
	watchInterval = 500 * time.Millisecond
	// A silent loader is at work if it takes this share of a core, or has grown this much.
	busyShare, busyGrowth = 0.1, 1 << 20
)

// A surveyWatch ends a survey whose loader neither delivers nor works.
type surveyWatch struct {
	// Idle is how long that may last, or 0 for no limit. Locked is how long if a process waits for a lock.
	Idle   time.Duration `json:"idle_ns"`
	Locked time.Duration `json:"locked_ns"`

	folder string
	ranks  int
	pids   []int
}

func (w surveyWatch) run(ctx context.Context, cancel context.CancelCauseFunc) {
	if w.Idle == 0 {
		return
	}
	ticker := time.NewTicker(min(watchInterval, w.Locked/2+time.Millisecond))
	defer ticker.Stop()
	var seen string
	last, lookedAt := w.activity(), time.Now()
	aliveAt, unlockedAt := lookedAt, lookedAt
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		progress, isBuilding := w.progress()
		activity, now := w.activity(), time.Now()
		isBusy := activity.CPUSeconds-last.CPUSeconds > busyShare*now.Sub(lookedAt).Seconds() ||
			activity.ResidentBytes > last.ResidentBytes+busyGrowth
		// A factory may wait for anything, and a system that shows no activity shows no hang.
		if isBusy || progress != seen || isBuilding || activity.ResidentBytes == 0 {
			aliveAt, unlockedAt = now, now
		} else {
			activity.ResidentBytes = min(activity.ResidentBytes, last.ResidentBytes) // slow growth adds up
			if !w.waitsForLock() {
				unlockedAt = now
			}
		}
		seen, last, lookedAt = progress, activity, now
		failure := &probe.Failure{
			Code:    probe.Timeout,
			Message: fmt.Sprintf("for %s it neither delivered nor worked", now.Sub(aliveAt).Round(time.Second)),
		}
		switch {
		case now.Sub(unlockedAt) > w.Locked:
			failure.Message += ", and waited for a lock"
			failure.Remedy = "If it is only slow, raise --budget."
		case now.Sub(aliveAt) > w.Idle:
			failure.Remedy = "If it is only slow, give a longer --start-timeout."
		default:
			continue
		}
		cancel(failure)
		return
	}
}

// progress returns what the ranks have noted; measure/progress.py is the other side.
func (w surveyWatch) progress() (all string, isBuilding bool) {
	for rank := range w.ranks {
		// None yet is as good as an empty one.
		text, _ := os.ReadFile(filepath.Join(w.folder, strconv.Itoa(rank), "progress"))
		all, isBuilding = all+string(text)+" ", isBuilding || len(text) == 0
	}
	return all, isBuilding
}

func (w surveyWatch) activity() (sum host.Activity) {
	for _, pid := range w.pids {
		activity := host.ReadActivity(pid)
		sum.CPUSeconds, sum.ResidentBytes = sum.CPUSeconds+activity.CPUSeconds, sum.ResidentBytes+activity.ResidentBytes
	}
	return sum
}

// waitsForLock looks at the processes without children, since their parents only wait for them.
// One that sleeps may hold the lock, and will wake.
func (w surveyWatch) waitsForLock() (waits bool) {
	for _, root := range w.pids {
		for _, pid := range append(host.Descendants(root), root) {
			if len(host.Descendants(pid)) > 0 {
				continue
			}
			place, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", pid)) // where it is hidden, the longer patience holds
			if strings.Contains(string(place), "nanosleep") {
				return false
			}
			waits = waits || strings.Contains(string(place), "futex")
		}
	}
	return waits
}

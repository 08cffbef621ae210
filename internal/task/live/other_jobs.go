package live

import (
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/host"
)

// otherJobs follows how many cores they take, since a saving is only known while that stays as it was.
type otherJobs struct {
	pids   []int
	meters []*host.Meter
	began  time.Time
	// own is the load while the job had its own settings, and later that under others.
	own, later meanLoad
}

type meanLoad struct{ coreSeconds, seconds float64 }

func (m meanLoad) cores() float64 { return m.coreSeconds / max(1e-9, m.seconds) }

// sample counts the time since the last one. The readings grow rarer as the job goes on.
func (o *otherJobs) sample(roots []int, hasOwnSettings bool) {
	seconds := time.Since(o.began).Seconds()
	if slices.Equal(roots, o.pids) && seconds < 0.5+(o.own.seconds+o.later.seconds)/30 {
		return
	}
	if slices.Equal(roots, o.pids) && len(o.meters) > 0 {
		others := o.meters[0].Stop().OtherCores
		for _, meter := range o.meters[1:] {
			others -= meter.Stop().Cores
		}
		mean := &o.later
		if hasOwnSettings {
			mean = &o.own
		}
		mean.coreSeconds, mean.seconds = mean.coreSeconds+max(0, others)*seconds, mean.seconds+seconds
	}
	o.pids, o.meters, o.began = roots, nil, time.Now()
	for _, pid := range roots {
		o.meters = append(o.meters, host.NewMeter(pid))
		o.meters[len(o.meters)-1].Start()
	}
}

// hasChanged reports whether their load differed by more than that many cores.
func (o *otherJobs) hasChanged(cores float64) bool {
	return min(o.own.seconds, o.later.seconds) > 0 && math.Abs(o.own.cores()-o.later.cores()) > cores
}

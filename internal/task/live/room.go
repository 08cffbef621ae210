package live

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/procfs"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
)

// Room is what one loader may take for a further set of workers, beside the set that it has.
type Room struct {
	Cores float64
	// Spare holds what is left of each resource, up to the headroom.
	Spare map[host.Resource]int64
	// PerWorker and PerBatch are what a worker and a batch in a queue take of each.
	PerWorker, PerBatch map[host.Resource]int64
	// Short names a resource that is about to run out.
	Short string
}

// lacks names a resource of which there is too little for those settings, or is "".
func (r Room) lacks(s Settings) string {
	for _, resource := range host.AllResources() {
		spare, known := r.Spare[resource]
		if needed := int64(s.Workers) * (r.PerWorker[resource] + int64(s.Prefetch)*r.PerBatch[resource]); known && needed > max(0, spare) {
			return resource.Label()
		}
	}
	return ""
}

const (
	// From shortShare of a resource on, workers are given up.
	shortShare = 0.9
	// A worker takes at least this much memory.
	leastWorkerBytes = 24 << 20
	// The pause between two readings is this many times what one takes.
	readingFactor = 100
)

// A gauge reads what the node's ranks hold.
type gauge struct {
	maxMemory int64
	readings  map[int]reading
	expires   time.Time
}

type reading struct {
	host.Resources
	// workerBytes is the most that one of its descendants has to itself.
	workerBytes int64
}

func (g *gauge) refresh(ctx context.Context, pids []int) {
	began := time.Now()
	if began.Before(g.expires) && len(g.readings) == len(pids) {
		return
	}
	g.readings = map[int]reading{}
	for _, pid := range pids {
		r := reading{Resources: host.ReadResources(ctx, pid, false)}
		for _, child := range host.Descendants(pid) {
			if process, err := procfs.NewProc(child); err == nil {
				memory, _ := process.ProcSMapsRollup() // one that has ended holds nothing
				r.workerBytes = max(r.workerBytes, int64(min(memory.PrivateDirty, math.MaxInt64)))
			}
		}
		g.readings[pid] = r
	}
	g.expires = time.Now().Add(max(time.Second/2, readingFactor*time.Since(began)))
}

// roomOf shares out the node among its ranks.
func (g *gauge) roomOf(l *loader, cores float64) Room {
	own, ranks := g.readings[l.PID], int64(len(g.readings))
	room := Room{
		Cores: cores / float64(ranks), Spare: map[host.Resource]int64{},
		PerWorker: map[host.Resource]int64{host.Memory: max(leastWorkerBytes, own.workerBytes)},
		PerBatch:  map[host.Resource]int64{host.Memory: l.BatchBytes},
	}
	var memory int64
	for _, r := range g.readings {
		memory += r.Memory.Used
	}
	take := func(resource host.Resource, use host.Use, sharers int64) {
		if use.Limit <= 0 {
			return
		}
		spare := (int64((1-studies.Headroom)*float64(use.Limit)) - use.Used) / sharers
		if other, known := room.Spare[resource]; !known || spare < other {
			room.Spare[resource] = spare
		}
		if use.Share() > shortShare {
			room.Short = resource.Label()
		}
	}
	if spare, total := host.SpareMemory(); total > 0 { // as it is this moment, since a reading may be old
		take(host.Memory, host.Use{Used: memory, Limit: min(total, memory+spare)}, ranks)
	}
	take(host.Memory, host.Use{Used: memory, Limit: g.maxMemory}, ranks)
	if l.control.current.Workers == 0 { // a worker may come to hold all that its rank does, so the first must show it
		room.PerWorker[host.Memory] = max(leastWorkerBytes, min(own.Memory.Used, room.Spare[host.Memory]/2-usualPrefetch*l.BatchBytes))
	}
	return room
}

package live

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/feedtune/feedtune/internal/decide/online"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
)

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
	ranks map[int]reading
	// memory is that of the whole job.
	memory  int64
	expires time.Time
	// mostCopied is the most that a worker was seen to have copied of what it was forked with.
	mostCopied int64
}

// A reading is of one rank, without the other ranks that it has started.
type reading struct {
	// workerBytes is the most that one of its workers has to itself, and ownBytes what the rank has.
	workerBytes, ownBytes int64
	cpus                  []int
}

func (g *gauge) refresh(ctx context.Context, pids, roots []int) {
	began := time.Now()
	if began.Before(g.expires) && len(g.ranks) == len(pids) {
		return
	}
	g.ranks, g.memory = map[int]reading{}, 0
	for _, pid := range roots {
		g.memory += host.ReadResources(ctx, pid, false).Memory.Used
	}
	for _, pid := range pids {
		own, ownAnonymous := privateBytes(pid)
		r, workers := reading{ownBytes: own, cpus: cpusOf(pid)}, workersOf(pid, pids)
		for _, worker := range workers {
			private, anonymous := privateBytes(worker)
			isFork := anonymous > max(private, ownAnonymous/2) // a spawned worker shares none of its heap
			// A lone worker also has to itself what the job has rewritten.
			if r.workerBytes = max(r.workerBytes, private); len(workers) > 1 && isFork {
				g.mostCopied = max(g.mostCopied, private-max(0, anonymous-ownAnonymous))
			}
		}
		g.ranks[pid] = r
	}
	g.expires = time.Now().Add(max(time.Second/2, readingFactor*time.Since(began)))
}

func workersOf(rank int, ranks []int) []int {
	workers := slices.DeleteFunc(host.Descendants(rank), func(pid int) bool { return pid == rank })
	for _, other := range ranks {
		if slices.Contains(workers, other) {
			theirs := append(host.Descendants(other), other)
			workers = slices.DeleteFunc(workers, func(pid int) bool { return slices.Contains(theirs, pid) })
		}
	}
	return workers
}

// privateBytes also returns all that is in no file. Both are 0 for a process that has ended.
func privateBytes(pid int) (private, anonymous int64) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0
	}
	memory, _ := process.ProcSMapsRollup()
	return int64(min(memory.PrivateDirty, math.MaxInt64)), int64(min(memory.Anonymous, math.MaxInt64))
}

// coresOf shares each CPU among the ranks that may run on it.
func (g *gauge) coresOf(pid int) (cores float64) {
	for _, cpu := range g.ranks[pid].cpus {
		sharers := 0.0
		for _, r := range g.ranks {
			if slices.Contains(r.cpus, cpu) {
				sharers++
			}
		}
		cores += 1 / sharers
	}
	return cmp.Or(cores, math.Inf(1))
}

// headroomOf shares out the node's memory among its ranks. A maxMemory of 0 is no limit.
func (g *gauge) headroomOf(l *loader, cores float64, maxMemory int64) online.Headroom {
	own := g.ranks[l.PID]
	headroom := online.Headroom{
		Cores: cores, Spare: map[host.Resource]int64{},
		PerWorker: map[host.Resource]int64{host.Memory: max(leastWorkerBytes, own.workerBytes)},
		PerBatch:  map[host.Resource]int64{host.Memory: l.BatchBytes},
	}
	limit := cmp.Or(maxMemory, math.MaxInt64)
	if spare, total := host.SpareMemory(); total > 0 { // as it is this moment, since a reading may be old
		limit = min(limit, total, g.memory+spare)
	}
	spare := (int64((1-studies.Headroom)*float64(limit)) - g.memory) / int64(len(g.ranks))
	if headroom.Spare[host.Memory] = spare; float64(g.memory) > shortShare*float64(limit) {
		headroom.Short = host.Memory.Label()
	}
	// A worker may come to hold all that its rank does, so the first must show it.
	if now := l.control.Current; now.Workers == 0 {
		headroom.PerWorker[host.Memory] = max(leastWorkerBytes,
			min(own.ownBytes, spare/2-int64(now.Prefetch)*l.BatchBytes))
	}
	return headroom
}

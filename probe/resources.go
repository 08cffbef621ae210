package probe

import (
	"context"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/host"
)

// A Payload is the size of one batch, over all ranks. With it the need of full
// queues can be worked out, and a probe far from every limit need not wait for them.
type Payload struct {
	// SharedBytes lie in /dev/shm, in SharedParts files for each rank. PrivateBytes is the rest.
	SharedBytes, PrivateBytes, SharedParts int64
}

// A reading is the resources at a time since the probe's start.
type reading struct {
	at time.Duration
	host.Resources
}

// A resourceSampler keeps the peak of a process tree's resources. The watchdog shares it.
type resourceSampler struct {
	mu        sync.Mutex
	pid       int
	maxMemory int64
	peak      host.Resources
	history   []reading
}

func (s *resourceSampler) watch(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pid = pid
}

func (s *resourceSampler) watched() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pid
}

func (s *resourceSampler) sample(ctx context.Context, at time.Duration, withGPU bool) host.Resources {
	pid := s.watched()
	if pid == 0 {
		return host.Resources{}
	}
	now := host.ReadResources(ctx, pid, withGPU)
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Memory.Used > 0 {
		s.history = append(s.history, reading{at, now})
	}
	s.peak = s.peak.Peak(now)
	return now
}

// results returns the peak, which is at least atLeast, and every reading.
func (s *resourceSampler) results(atLeast host.Resources) (host.Resources, []reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	peak := s.peak.Peak(atLeast)
	for i := range s.history {
		s.history[i].Memory = s.tighten(s.history[i].Memory)
	}
	peak.Memory = s.tighten(peak.Memory)
	return peak, s.history
}

func (s *resourceSampler) tighten(memory host.Use) host.Use {
	if s.maxMemory > 0 && memory.Limit > s.maxMemory {
		memory.Limit = s.maxMemory
	}
	return memory
}

// Payload reports the size of a batch.
func (r *Recorder) Payload(payload Payload) { r.payload = &payload }

// nearLimit is the share of a limit from which arithmetic is not trusted.
const nearLimit = 0.5

// Fill measures the watched processes with their queues full, which a consumer
// that never pauses would not see. Call it once Batch has returned false, before the
// loader is shut down. If it has to wait for the queues, it calls hold to stop the consumer.
func (r *Recorder) Fill(ctx context.Context, hold func()) {
	queued := r.queueLength()
	if queued == 0 || r.last.Memory.Used == 0 {
		return
	}
	expected := span(r.batches, -1, len(r.batches)-1).duration / time.Duration(len(r.batches))
	longest := 2*expected*time.Duration(queued) + 200*time.Millisecond
	if r.payload != nil {
		r.withFullQueues = r.addQueues(r.last, queued, true)
		full := r.withFullQueues
		near := max(r.sampler.tighten(full.Memory).Share(), full.SharedMemory.Share(),
			full.OpenFiles.Share()) > nearLimit
		if full.SharedMemory.Share() > 1 || !near && !r.plan.Fill {
			return
		}
		if !near {
			longest = min(longest, r.plan.MaxWindow)
		}
	}
	hold()
	round := min(expected*time.Duration(r.burstPattern().round), r.batches[0].Wait)
	isFull := r.awaitRest(ctx, 3*round/2+60*time.Millisecond, longest)
	r.sampleResources(ctx)
	if isFull && r.payload != nil {
		r.withFullQueues = r.addQueues(r.last, queued, false)
	}
}

// queueLength returns how many batches can wait for the consumer.
func (r *Recorder) queueLength() int64 {
	workers, prefetch := r.effective(Workers, -1), r.effective(Prefetch, -1)
	if len(r.batches) == 0 || workers == 0 || workers < 0 && prefetch <= 0 {
		return 0
	}
	queued := max(1, workers) * max(1, r.effective(Prefetch, 2))
	if epoch := r.epochSamples(); epoch > 0 {
		queued = min(queued, epoch/max(1, r.batches[0].Samples)+1)
	}
	return int64(queued)
}

// addQueues returns what full queues need, given a reading that lacks them or, unless
// empty, should hold them. Even that one is short if an epoch was about to end.
func (r *Recorder) addQueues(now host.Resources, queued int64, empty bool) host.Resources {
	missing := max(0, (queued+1)*r.payload.SharedBytes-now.SharedMemory.Used)
	now.SharedMemory.Used += missing
	now.Memory.Used += missing
	if empty {
		now.Memory.Used += queued * r.payload.PrivateBytes
	}
	// When one worker lags, the main process holds the batches of all the others.
	now.OpenFiles.Used += queued * r.payload.SharedParts
	return now
}

// awaitRest reports whether the processes kept their size for quiet, within longest. A fall
// is no rest, since another job that frees shared memory would hide the growth.
func (r *Recorder) awaitRest(ctx context.Context, quiet, longest time.Duration) bool {
	const noise = 256 << 10
	began := time.Now()
	var last int64
	for changed := began; time.Since(changed) < quiet; {
		if time.Since(began) > longest || ctx.Err() != nil {
			return false
		}
		r.lastHeard.Store(int64(r.elapsed()))
		if size := host.ReadActivity(r.sampler.watched()).ResidentBytes - host.SpareSharedMemory(); size > last+
			noise || size < last-noise {
			last, changed = size, time.Now()
		}
		sleep(ctx, max(20*time.Millisecond, quiet/8))
	}
	return true
}

func (r *Recorder) sampleResources(ctx context.Context) {
	r.last = r.sampler.sample(ctx, r.elapsed(), true)
}

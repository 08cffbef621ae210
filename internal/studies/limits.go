package studies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// Headroom is the share of each resource that an answer leaves unused.
const Headroom = 0.2

// The names in Trial.OverLimit, besides those of host.AllResources.
const (
	OverCores      = "cores"
	OverFirstBatch = "first_batch"
)

// measuringSlack allows for the error in measured cores and GPU memory.
const measuringSlack = 1.03

// Limits tighten those of the machine, for all ranks together. A zero is no limit.
type Limits struct {
	// MemoryBytes ends a probe that passes it. The answer keeps its Headroom below it.
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	// Cores bounds the mean number of busy cores.
	Cores      float64       `json:"cores,omitempty"`
	FirstBatch time.Duration `json:"first_batch_ns,omitempty"`
}

func (l Limits) String() string {
	var parts []string
	if l.MemoryBytes > 0 {
		parts = append(parts, "memory "+host.Memory.Format(l.MemoryBytes))
	}
	if l.Cores > 0 {
		parts = append(parts, fmt.Sprintf("cores %g", l.Cores))
	}
	if l.FirstBatch > 0 {
		parts = append(parts, "first batch "+l.FirstBatch.String())
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// MaxMemory returns the bytes at which a probe is ended, or 0. Slurm does not
// always enforce its allocation through a cgroup, so the watchdog may not see it.
func (l Limits) MaxMemory(machine host.Info) int64 {
	if machine.MemoryLimit == "Slurm" && (l.MemoryBytes == 0 || machine.MemoryBytes < l.MemoryBytes) {
		return machine.MemoryBytes
	}
	return l.MemoryBytes
}

// Broken returns the names of the limits that a configuration does not keep.
func (l Limits) Broken(measured probe.Summary) []string {
	var broken []string
	for _, resource := range host.AllResources() {
		if measured.Resources.Of(resource).Share() > 1-Headroom {
			broken = append(broken, string(resource))
		}
	}
	if l.Cores > 0 && measured.Cores > measuringSlack*l.Cores {
		broken = append(broken, OverCores)
	}
	if l.FirstBatch > 0 && measured.FirstBatchSeconds > l.FirstBatch.Seconds() {
		broken = append(broken, OverFirstBatch)
	}
	return broken
}

// Explain says how a configuration breaks the named limit, and what would lift it.
func (l Limits) Explain(name string, measured probe.Summary) string {
	switch name {
	case OverCores:
		return fmt.Sprintf("keeps %.1f cores busy, and --max-cpus is %g", measured.Cores, l.Cores)
	case OverFirstBatch:
		return fmt.Sprintf("takes %.2f s to its first batch, and --max-first-batch is %s", measured.FirstBatchSeconds,
			l.FirstBatch)
	}
	resource := host.Resource(name)
	use := measured.Resources.Of(resource)
	if use == nil {
		return "is over the limit " + name
	}
	remedy := map[host.Resource]string{
		host.Memory: "more memory or a higher --max-memory", host.SharedMemory: "a larger --shm-size",
		host.OpenFiles: "a higher `ulimit -n`",
		host.Threads:   "OMP_NUM_THREADS=1 or a higher `ulimit -u`", host.GPUMemory: "a smaller batch",
	}[resource]
	return fmt.Sprintf("needs %s of %s (%s), which leaves under %.0f%% of headroom; %s would give it that",
		resource.Format(use.Used), resource.Format(use.Limit), resource.Label(), 100*Headroom, remedy)
}

// LimitsBrokenBy judges a new trial, with the earlier probes of its configuration.
func (s *Study) LimitsBrokenBy(trial Trial) []string {
	if !trial.Usable() {
		return nil
	}
	measured := probe.Summarize(trial.Config, append(s.ProbesOf(trial.Config, ""), trial.Measurement))
	return slices.DeleteFunc(s.Limits.Broken(measured), func(name string) bool {
		return name == string(host.GPUMemory) && !s.takesMoreGPUMemory(measured)
	})
}

// takesMoreGPUMemory reports whether a knob is to blame for a full GPU, and not the model or a long batch.
func (s *Study) takesMoreGPUMemory(measured probe.Summary) bool {
	mayTake := slices.ContainsFunc(measured.Config.Names(), func(knob string) bool {
		return measured.Config[knob] != s.Defaults[knob] && !probe.TraitsOf(knob).IsTransport()
	})
	baseline := s.Summarize(s.Defaults, "")
	return mayTake && (baseline == nil ||
		float64(measured.Resources.GPUMemory.Used) > measuringSlack*float64(baseline.Resources.GPUMemory.Used))
}

package host

import (
	"strconv"

	"github.com/dustin/go-humanize"
)

// A Use is how much of a resource a loader held, and the most that it could have held.
type Use struct {
	Used  int64 `json:"used"`
	Limit int64 `json:"limit"`
}

// Share returns Used over Limit, or 0 if no limit is known.
func (u Use) Share() float64 {
	if u.Limit <= 0 {
		return 0
	}
	return float64(u.Used) / float64(u.Limit)
}

// Resources are what a process tree can run out of. A zero Use was not measured.
type Resources struct {
	// Memory is the proportional set size, with the shared memory that the tree
	// holds and has not mapped, such as the batches in a DataLoader's queues.
	Memory       Use `json:"memory,omitzero"`
	SharedMemory Use `json:"shared_memory,omitzero"`
	// OpenFiles is for the process that is nearest to its limit, and GPUMemory for the fullest device.
	OpenFiles Use `json:"open_files,omitzero"`
	Threads   Use `json:"threads,omitzero"`
	GPUMemory Use `json:"gpu_memory,omitzero"`
}

// A Resource names a field of Resources, as its JSON key does.
type Resource string

// The resources.
const (
	Memory       Resource = "memory"
	SharedMemory Resource = "shared_memory"
	OpenFiles    Resource = "open_files"
	Threads      Resource = "threads"
	GPUMemory    Resource = "gpu_memory"
)

// AllResources lists the resources in display order.
func AllResources() []Resource {
	return []Resource{Memory, SharedMemory, OpenFiles, Threads, GPUMemory}
}

// Of returns the field for a resource, or nil if there is no such resource.
func (r *Resources) Of(resource Resource) *Use {
	switch resource {
	case Memory:
		return &r.Memory
	case SharedMemory:
		return &r.SharedMemory
	case OpenFiles:
		return &r.OpenFiles
	case Threads:
		return &r.Threads
	case GPUMemory:
		return &r.GPUMemory
	}
	return nil
}

// Peak returns the larger use of each resource.
func (r Resources) Peak(other Resources) Resources {
	for _, resource := range AllResources() {
		if ours, theirs := r.Of(resource), other.Of(resource); theirs.Used >= ours.Used && theirs.Limit > 0 {
			*ours = *theirs
		}
	}
	return r
}

// Fullest returns the use of each resource that is nearer to its limit, for figures from different machines.
func (r Resources) Fullest(other Resources) Resources {
	for _, resource := range AllResources() {
		if ours, theirs := r.Of(resource), other.Of(resource); theirs.Share() > ours.Share() {
			*ours = *theirs
		}
	}
	return r
}

// Label names a resource for people.
func (r Resource) Label() string {
	return map[Resource]string{
		Memory: "memory", SharedMemory: "/dev/shm", OpenFiles: "open files", Threads: "threads",
		GPUMemory: "GPU memory",
	}[r]
}

// IsCount reports whether a resource is counted in pieces, and not in bytes.
func (r Resource) IsCount() bool { return r == OpenFiles || r == Threads }

// Format writes an amount of a resource.
func (r Resource) Format(amount int64) string {
	if r.IsCount() {
		return strconv.FormatInt(amount, 10)
	}
	return humanize.IBytes(uint64(max(0, amount)))
}

// An Activity is a quick reading of a process tree, which tells work from a hang.
type Activity struct {
	CPUSeconds float64
	// ResidentBytes counts a shared page once for each process, so it is never below their PSS.
	ResidentBytes int64
}

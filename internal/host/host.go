// Package host finds out what this process may really use, and measures what a
// loader does use.
package host

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"runtime"

	"github.com/dustin/go-humanize"
)

// Info describes the share of a machine that this process has.
type Info struct {
	Hostname string `json:"hostname,omitempty"`
	OS       string `json:"os,omitempty"`
	CPU      string `json:"cpu,omitempty"`
	// Cores is the least of affinity, cgroup quota and Slurm allocation.
	// CoresLimit names the one that binds.
	Cores        float64 `json:"cores"`
	CoresLimit   string  `json:"cores_limit,omitempty"`
	MachineCores int     `json:"machine_cores,omitempty"`
	// MemoryBytes is the least of the machine's, the cgroup's and Slurm's.
	MemoryBytes int64  `json:"memory_bytes"`
	MemoryLimit string `json:"memory_limit,omitempty"`
	// IsMemoryPerTask says that each of a Slurm step's tasks has that much.
	IsMemoryPerTask bool `json:"-"`
	// SharedMemoryBytes is the free space in /dev/shm.
	SharedMemoryBytes int64 `json:"shm_bytes"`
	GPUs              []GPU `json:"gpus"`
	// Threads holds the environment variables that size native thread pools.
	Threads map[string]string `json:"threads,omitempty"`
	// Missing names what cannot be measured here.
	Missing []string `json:"missing,omitempty"`
}

var threadVariables = []string{
	"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS",
	"OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS", "TOKENIZERS_PARALLELISM",
}

// Detect reads the limits of this process.
func Detect(ctx context.Context) Info {
	info := Info{
		OS:           runtime.GOOS + "/" + runtime.GOARCH,
		Cores:        float64(runtime.NumCPU()), // on Linux, the affinity mask
		CoresLimit:   "machine",
		MachineCores: runtime.NumCPU(),
		MemoryLimit:  "machine",
		Threads:      map[string]string{},
	}
	info.Hostname = Name()
	detectPlatform(&info)
	info.applyCgroups(os.DirFS("/"))
	info.applySlurm(os.Getenv)
	var err error
	if info.GPUs, err = detectGPUs(ctx); err != nil {
		info.Missing = append(info.Missing, fmt.Sprintf("GPUs (%v)", err))
	}
	for _, name := range threadVariables {
		if value := os.Getenv(name); value != "" {
			info.Threads[name] = value
		}
	}
	return info
}

// Name returns this node's name in its cluster.
func Name() string {
	hostname, _ := os.Hostname()
	return cmp.Or(os.Getenv("FEEDTUNE_NODE"), os.Getenv("SLURMD_NODENAME"), hostname)
}

// WholeCores returns Cores rounded up, and at least 1.
func (i Info) WholeCores() int { return max(1, int(math.Ceil(i.Cores))) }

// Share returns what each of several ranks has.
func (i Info) Share(ranks int) Info {
	n := int64(max(1, ranks))
	i.Cores, i.MemoryBytes, i.SharedMemoryBytes = i.Cores/float64(n), i.MemoryBytes/n, i.SharedMemoryBytes/n
	return i
}

// Like reports whether a loader should behave much the same on both hosts.
func (i Info) Like(other Info) bool {
	near := func(a, b float64) bool { return a <= 1.3*b && b <= 1.3*a }
	gpu := func(info Info) string {
		if len(info.GPUs) == 0 {
			return ""
		}
		return info.GPUs[0].Name
	}
	return i.CPU == other.CPU && gpu(i) == gpu(other) &&
		near(i.Cores, other.Cores) && near(float64(i.MemoryBytes), float64(other.MemoryBytes))
}

func (i *Info) limitCores(cores float64, source string) {
	if cores > 0 && cores < i.Cores {
		i.Cores, i.CoresLimit = cores, source
	}
}

func (i *Info) limitMemory(bytes int64, source string) {
	if bytes > 0 && (bytes < i.MemoryBytes || i.MemoryBytes == 0) {
		i.MemoryBytes, i.MemoryLimit = bytes, source
	}
}

// String returns the facts that Like compares.
func (i Info) String() string {
	text := fmt.Sprintf("%g cores, %s", i.Cores, humanize.IBytes(uint64(i.MemoryBytes)))
	if i.CPU != "" {
		text = i.CPU + ", " + text
	}
	if len(i.GPUs) > 0 {
		text += fmt.Sprintf(", %d x %s", len(i.GPUs), i.GPUs[0].Name)
	}
	return text
}

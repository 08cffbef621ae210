package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const sharedMemoryDir = "/dev/shm"

// mostMappedFiles is what mapped files may add to the memory. It covers the
// libraries; beyond it lies a memory-mapped dataset, which the kernel can drop.
const mostMappedFiles = 512 << 20

// A processUsage is what one process holds.
type processUsage struct {
	private, mappedFiles, mappedShared int64
	// segments gives the size of each open file in /dev/shm, by its inode.
	segments       map[uint64]int64
	files, threads Use
	usesGPU        bool
}

// ReadResources measures what a process and its descendants hold now. It takes a few
// milliseconds for each process, and withGPU about a tenth of a second more if one of them uses CUDA.
func ReadResources(ctx context.Context, pid int, withGPU bool) Resources {
	members := append(Descendants(pid), pid)
	usages := make([]processUsage, len(members))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, member := range members {
		readers.Go(func() error {
			usages[i] = usageOf(member)
			return nil
		})
	}
	_ = readers.Wait() // a process that has ended holds nothing

	var r Resources
	var all processUsage
	segments := namedSegments(pid, members)
	r.Threads.Limit = math.MaxInt32
	for _, h := range usages {
		all.private, all.mappedFiles, all.mappedShared =
			all.private+h.private, all.mappedFiles+h.mappedFiles, all.mappedShared+h.mappedShared
		all.usesGPU = all.usesGPU || h.usesGPU
		maps.Copy(segments, h.segments)
		if h.files.Share() > r.OpenFiles.Share() {
			r.OpenFiles = h.files
		}
		r.Threads = Use{r.Threads.Used + h.threads.Used, min(r.Threads.Limit, cmp.Or(h.threads.Limit, math.MaxInt32))}
	}
	if all.private == 0 {
		return Resources{}
	}
	r.Threads.Limit = min(r.Threads.Limit, r.Threads.Used+ownCapacity().threads())
	for _, size := range segments {
		r.SharedMemory.Used += size
	}
	r.SharedMemory.Limit = r.SharedMemory.Used + SpareSharedMemory()
	r.Memory.Used = all.private + min(all.mappedFiles, mostMappedFiles) + max(all.mappedShared, r.SharedMemory.Used)
	spare, total := SpareMemory()
	r.Memory.Limit = min(total, r.Memory.Used+spare)
	if withGPU && all.usesGPU {
		r.GPUMemory = fullestGPU(ctx, members)
	}
	return r
}

func usageOf(pid int) processUsage {
	h := processUsage{segments: map[uint64]int64{}}
	folder := "/proc/" + strconv.Itoa(pid)
	text, err := os.ReadFile(folder + "/smaps_rollup")
	if err != nil {
		text, _ = os.ReadFile(folder + "/smaps") // before Linux 4.14, and under gVisor
	}
	kB := keyedNumbers(string(text))
	h.mappedFiles, h.mappedShared = kB["Pss_File"]<<10, kB["Pss_Shmem"]<<10
	h.private = (kB["Pss"]+kB["SwapPss"])<<10 - h.mappedFiles - h.mappedShared

	descriptors, _ := os.ReadDir(folder + "/fd")
	h.files.Used = int64(len(descriptors))
	for _, descriptor := range descriptors {
		link := folder + "/fd/" + descriptor.Name()
		target, _ := os.Readlink(link)
		if strings.HasPrefix(target, sharedMemoryDir+"/") {
			addSegment(h.segments, link)
		}
		h.usesGPU = h.usesGPU || filepath.Base(target) == "nvidiactl"
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return processUsage{}
	}
	if stat, err := process.Stat(); err == nil {
		h.threads.Used = int64(stat.NumThreads)
	}
	// A script may have raised its own limits.
	if limits, err := process.Limits(); err == nil {
		h.files.Limit, h.threads.Limit =
			int64(min(limits.OpenFiles, math.MaxInt32)), int64(min(limits.Processes, math.MaxInt32))
	}
	return h
}

// addSegment passes over a file that has a name and is not a segment: a dataset
// that was copied to /dev/shm is part of the machine.
func addSegment(segments map[uint64]int64, path string) {
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil {
		return
	}
	var link unix.Stat_t
	readOnly := unix.Lstat(path, &link) == nil && link.Mode&unix.S_IWUSR == 0
	if file.Nlink == 0 || !readOnly {
		segments[file.Ino] = file.Blocks * 512
	}
}

// namedSegments finds the batches of PyTorch's file_system strategy, which keeps no file open.
// It looks through the leader's mounts, since a protected program has a /dev/shm of its own.
func namedSegments(leader int, members []int) map[uint64]int64 {
	segments := map[uint64]int64{}
	for _, path := range torchSegmentsIn(fmt.Sprintf("/proc/%d/root%s", leader, sharedMemoryDir), members) {
		addSegment(segments, path)
	}
	return segments
}

// TorchSegments returns the files in /dev/shm that PyTorch has named after one of the processes.
func TorchSegments(pids []int) []string { return torchSegmentsIn(sharedMemoryDir, pids) }

func torchSegmentsIn(dir string, pids []int) []string {
	var found []string
	all, _ := filepath.Glob(dir + "/torch_*")
	for _, path := range all {
		for _, pid := range pids {
			if strings.HasPrefix(filepath.Base(path), fmt.Sprintf("torch_%d_", pid)) {
				found = append(found, path)
				break
			}
		}
	}
	return found
}

// SpareSharedMemory returns the free bytes in /dev/shm.
func SpareSharedMemory() int64 {
	var shm unix.Statfs_t
	if unix.Statfs(sharedMemoryDir, &shm) != nil {
		return 0
	}
	return int64(shm.Bavail) * int64(shm.Bsize) //nolint:unconvert // Bsize is narrower on some architectures
}

// ReadActivity reads a process and its descendants, in a few microseconds for each thread.
func ReadActivity(pid int) Activity {
	var activity Activity
	for _, member := range append(Descendants(pid), pid) {
		if process, err := procfs.NewProc(member); err == nil {
			stat, _ := process.Stat()
			activity.CPUSeconds += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
			activity.ResidentBytes += int64(stat.ResidentMemory())
		}
	}
	return activity
}

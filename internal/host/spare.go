package host

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
)

// A capacity reads how much more this process and its children may take.
type capacity struct {
	root fs.FS
	// These hold the cgroup folders that set a limit.
	memoryV1, memoryV2, pids []string
}

var ownCapacity = sync.OnceValue(func() capacity { return newCapacity(os.DirFS("/")) })

func newCapacity(root fs.FS) capacity {
	r := capacity{root: root}
	limiting := func(controller, file string) (dirs []string) {
		for _, dir := range cgroupDirs(root, controller) {
			if limit := r.number(dir, file); limit > 0 && limit < 1<<60 {
				dirs = append(dirs, dir)
			}
		}
		return dirs
	}
	r.memoryV1, r.memoryV2 = limiting("memory", "memory.limit_in_bytes"), limiting("", "memory.max")
	r.pids = append(limiting("pids", "pids.max"), limiting("", "pids.max")...)
	return r
}

// SpareMemory returns the bytes that can still be taken before the kernel has to
// kill, out of the total of the machine or the cgroup. Both are 0 where unknown.
func SpareMemory() (spare, total int64) { return ownCapacity().memory() }

func (r capacity) memory() (spare, total int64) {
	machine := keyedNumbers(readText(r.root, "proc/meminfo"))
	spare, total = machine["MemAvailable"]<<10, machine["MemTotal"]<<10
	within := func(dirs []string, limitFile, usageFile, prefix string) {
		for _, dir := range dirs {
			limit, stat := r.number(dir, limitFile), keyedNumbers(readText(r.root, path.Join(dir, "memory.stat")))
			cache := stat[prefix+"inactive_file"] + stat[prefix+"active_file"] // the kernel drops it first
			spare, total = min(spare, limit-r.number(dir, usageFile)+cache), min(total, limit)
		}
	}
	within(r.memoryV1, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
	within(r.memoryV2, "memory.max", "memory.current", "")
	return max(0, spare), total
}

// threads returns how many more threads the kernel and the cgroups allow.
func (r capacity) threads() int64 {
	spare := int64(math.MaxInt32)
	if most := min(r.number("proc/sys/kernel", "threads-max"), r.number("proc/sys/kernel", "pid_max")); most > 0 {
		_, after, _ := strings.Cut(readText(r.root, "proc/loadavg"), "/")
		text, _, _ := strings.Cut(after, " ")
		existing, _ := strconv.ParseInt(text, 10, 64)
		spare = most - existing
	}
	for _, dir := range r.pids {
		spare = min(spare, r.number(dir, "pids.max")-r.number(dir, "pids.current"))
	}
	return max(0, spare)
}

// number is 0 for "max", and for a file that is absent.
func (r capacity) number(dir, file string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(readText(r.root, path.Join(dir, file))), 10, 64)
	return n
}

// keyedNumbers reads lines such as "MemTotal: 8 kB" and "anon 4096".
func keyedNumbers(text string) map[string]int64 {
	numbers := map[string]int64{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 {
			n, _ := strconv.ParseInt(fields[1], 10, 64)
			numbers[strings.TrimSuffix(fields[0], ":")] += n
		}
	}
	return numbers
}

package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const ticksPerSecond = 100

// Descendants returns the ids of every process under pid.
func Descendants(pid int) []int {
	children := listedChildren
	if !kernelListsChildren() {
		children = scannedChildren()
	}
	found := children(pid)
	for i := 0; i < len(found); i++ {
		found = append(found, children(found[i])...)
	}
	return found
}

// Group returns the ids of the processes in a process group, orphans too.
func Group(leader int) []int {
	var members []int
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if group, err := unix.Getpgid(process.PID); err == nil && group == leader {
			members = append(members, process.PID)
		}
	}
	return members
}

var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat(fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()))
	return err == nil
})

func listedChildren(pid int) []int {
	var children []int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have ended since
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// scannedChildren reads every process on the machine, which is slow on a busy one.
func scannedChildren() func(int) []int {
	children := map[int][]int{}
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	return func(pid int) []int { return children[pid] }
}

// ResidentBytes returns the resident memory of one process, or 0 if it is gone.
func ResidentBytes(pid int) int64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return int64(stat.ResidentMemory())
}

func readCounters(pid int) (counters, bool) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return counters{}, false
	}
	var c counters
	for _, member := range append(Descendants(pid), pid) {
		process, err := proc.Proc(member)
		if err != nil {
			continue // its time has passed to its parent
		}
		if stat, err := process.Stat(); err == nil {
			c.tree += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
		}
		if io, err := process.IO(); err == nil {
			c.readBytes += int64(io.RChar)
			c.diskBytes += int64(io.ReadBytes)
		}
	}
	c.ours = c.tree
	var self unix.Rusage
	if pid != os.Getpid() && unix.Getrusage(unix.RUSAGE_SELF, &self) == nil {
		c.ours += time.Duration(self.Utime.Nano() + self.Stime.Nano()).Seconds()
	}
	var allowed unix.CPUSet
	if machine, err := proc.Stat(); err == nil && unix.SchedGetaffinity(0, &allowed) == nil {
		for id, cpu := range machine.CPU {
			if allowed.IsSet(int(id)) {
				c.everyone += cpu.User + cpu.Nice + cpu.System + cpu.Steal
				c.allowedCores++
			}
		}
	}
	c.at = time.Now()
	return c, true
}

// dropCache syncs only a file that may have dirty pages, which cannot be dropped. Linux writes them within a minute.
func dropCache(file *os.File, info os.FileInfo) error {
	if changed := info.Sys().(*syscall.Stat_t).Ctim; time.Since(time.Unix(changed.Unix())) < 2*time.Minute {
		_ = unix.Fdatasync(int(file.Fd())) // read-only mounts refuse and have none
	}
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}

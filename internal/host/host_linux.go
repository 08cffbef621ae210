package host

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func detectPlatform(info *Info) {
	if info.SharedMemoryBytes = SpareSharedMemory(); unix.Access(sharedMemoryDir, unix.F_OK) != nil {
		info.Missing = append(info.Missing, "/dev/shm")
	}
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		info.MemoryBytes = int64(system.Totalram) * int64(system.Unit)
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		info.Missing = append(info.Missing, "busy cores", "disk reads")
		return
	}
	if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
		info.CPU = cpus[0].ModelName
		if len(cpus) > info.MachineCores {
			info.MachineCores, info.CoresLimit = len(cpus), "affinity"
		}
	}
}

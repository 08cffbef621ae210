package host

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func detectPlatform(info *Info) {
	info.CPU, _ = unix.Sysctl("machdep.cpu.brand_string")
	if memory, err := unix.SysctlUint64("hw.memsize"); err == nil {
		info.MemoryBytes = int64(memory)
	}
	info.Missing = append(info.Missing,
		"/dev/shm", "busy cores", "load from other jobs", "disk reads (warm or cold cache)")
}

func readCounters(int) (counters, bool) { return counters{}, false }

// Descendants returns nothing on macOS, which has no /proc.
func Descendants(int) []int { return nil }

// ResidentBytes returns 0 on macOS, which has no /proc.
func ResidentBytes(int) int64 { return 0 }

func dropCache(*os.File) error {
	return errors.New("macOS cannot drop single files from its cache; leave out --cold")
}

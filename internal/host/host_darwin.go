package host

import (
	"context"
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
		"/dev/shm", "memory in use", "busy cores", "load from other jobs", "disk reads (warm or cold cache)")
}

func readCounters(int) (counters, bool) { return counters{}, false }

// Descendants returns nothing on macOS, which has no /proc.
func Descendants(int) []int { return nil }

// ResidentBytes returns 0 on macOS, which has no /proc.
func ResidentBytes(int) int64 { return 0 }

// Group returns nothing on macOS, which has no /proc.
func Group(int) []int { return nil }

// ReadResources measures nothing on macOS, which has no /proc.
func ReadResources(context.Context, int, bool) Resources { return Resources{} }

// ReadActivity measures nothing on macOS, which has no /proc.
func ReadActivity(int) Activity { return Activity{} }

// SpareSharedMemory returns 0 on macOS, which has no /dev/shm.
func SpareSharedMemory() int64 { return 0 }

// TorchSegments returns nothing on macOS, which has no /dev/shm.
func TorchSegments([]int) []string { return nil }

// A Presence sees no other feedtune on macOS.
type Presence struct{}

// Announce does nothing on macOS.
func Announce() Presence { return Presence{} }

// OthersRunning is false on macOS.
func (Presence) OthersRunning() bool { return false }

// Close does nothing on macOS.
func (Presence) Close() {}

func dropCache(*os.File, os.FileInfo) error {
	return errors.New("macOS cannot drop single files from its cache; leave out --cold")
}

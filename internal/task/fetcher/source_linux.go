package fetcher

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An identity changes whenever a file's content does. The zero value is a missing file's.
type identity struct {
	Inode, Mode             uint64
	Size, Modified, Changed int64
	Device                  uint64
}

const identityBytes = 48

func (i identity) bytes() []byte {
	encoded, _ := binary.Append(nil, native, i) // of a fixed size
	return encoded
}

// The kernel's clock for files ticks this slowly, or as the second if a file shows no fractions.
const tick, coarseTick = 20 * time.Millisecond, 2 * time.Second

// isRecent reports whether the file could change again without getting another time.
func (i identity) isRecent() bool {
	age := time.Since(time.Unix(0, i.Changed)).Abs()
	return age < tick || age < coarseTick && i.Changed%int64(time.Second) == 0
}

// identityOf follows links. With AT_STATX_FORCE_SYNC it asks a network file system's server, as opening the file would.
func identityOf(folder int, path string, flags int) identity {
	var s unix.Statx_t
	// A read makes the time of access stale, so asking for it would be a request.
	const fields = unix.STATX_BASIC_STATS &^ (unix.STATX_ATIME | unix.STATX_BLOCKS)
	err := unix.Statx(folder, path, flags, fields, &s)
	for err == unix.EINTR {
		err = unix.Statx(folder, path, flags, fields, &s)
	}
	if err != nil || s.Mode&unix.S_IFMT != unix.S_IFREG {
		return identity{}
	}
	nanoseconds := func(t unix.StatxTimestamp) int64 { return t.Sec*int64(time.Second) + int64(t.Nsec) }
	return identity{
		s.Ino, uint64(s.Mode), int64(s.Size), nanoseconds(s.Mtime), nanoseconds(s.Ctime),
		unix.Mkdev(s.Dev_major, s.Dev_minor),
	}
}

// openSource returns nil unless the file still has that size, and has settled.
func openSource(path string, size int64) (*os.File, identity) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, identity{}
	}
	file, opened := os.NewFile(uintptr(fd), path), identityOf(fd, "", unix.AT_EMPTY_PATH)
	if opened.Size != size || opened.isRecent() {
		_ = file.Close()
		return nil, identity{}
	}
	return file, opened
}

// resemble gives a copy the source's time, for a job that asks the open file.
func resemble(copied *os.File, source identity) error {
	modified := unix.NsecToTimespec(source.Modified)
	return unix.UtimesNanoAt(int(copied.Fd()), "", []unix.Timespec{modified, modified}, unix.AT_EMPTY_PATH)
}

// now reads the clock that Python's time.monotonic_ns does.
func now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // each kernel has that one
	return t.Nano()
}

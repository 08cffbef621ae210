package host

import (
	"os"

	"golang.org/x/sys/unix"
)

// presenceByte is the byte of /dev/null on which every measuring feedtune holds a
// shared lock. That works across users, needs no file, and ends with the process.
const presenceByte = 0x66656564

// A Presence tells the feedtunes on one machine of each other. It must be closed.
type Presence struct{ file *os.File }

// Announce says that this process is about to measure. Where that fails, it is alone as far as it knows.
func Announce() Presence {
	file, err := os.Open(os.DevNull)
	if err == nil {
		_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: presenceByte, Len: 1})
	}
	return Presence{file}
}

// OthersRunning reports whether another Presence exists on this machine.
func (p Presence) OthersRunning() bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: presenceByte, Len: 1}
	return unix.FcntlFlock(p.file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// Close withdraws the announcement.
func (p Presence) Close() { _ = p.file.Close() }

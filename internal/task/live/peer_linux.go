package live

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Available says whether this system has the sockets and the /proc that the tuner needs.
const Available = true

func isOwnUsers(link net.Conn) (isOwn bool) {
	raw, err := link.(*net.UnixConn).SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		isOwn = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && isOwn
}

// cpusOf returns those that a process may run on, or none if it has ended.
func cpusOf(pid int) (cpus []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(pid, &set) != nil {
		return nil
	}
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

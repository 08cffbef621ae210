package peer

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

func isOwnUsers(link *net.UnixConn) (isOwn bool) {
	raw, err := link.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		isOwn = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && isOwn
}

package live

import "net"

// Available says whether this system has the sockets and the /proc that the tuner needs.
const Available = false

func isOwnUsers(net.Conn) bool { return false }

func cpusOf(int) []int { return nil }

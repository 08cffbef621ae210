package peer

import "net"

func isOwnUsers(*net.UnixConn) bool { return false }

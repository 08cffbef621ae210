// Package peer serves the socket that a job hands to a helper process.
package peer

import (
	"errors"
	"net"
	"os"
)

// Listener returns that socket.
func Listener() (net.Listener, error) {
	socket := os.NewFile(3, "the job's socket")
	listener, err := net.FileListener(socket)
	return listener, errors.Join(err, socket.Close())
}

// Accept passes on each link of this user's processes, until the listener is closed. An abstract address has no
// permissions, so anyone may connect.
func Accept(listener net.Listener, serve func(*net.UnixConn)) {
	for {
		link, err := listener.Accept()
		if err != nil {
			return
		}
		if unix, ok := link.(*net.UnixConn); ok && isOwnUsers(unix) {
			serve(unix)
		} else {
			_ = link.Close()
		}
	}
}

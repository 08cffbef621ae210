package live

import (
	"context"
	"net"

	"github.com/feedtune/feedtune/internal/process/peer"
)

// accept gathers the packets of all the links of this user's processes, until ctx ends.
func accept(ctx context.Context, listener net.Listener) <-chan packet {
	packets := make(chan packet)
	pass := func(p packet) {
		select {
		case packets <- p:
		case <-ctx.Done():
		}
	}
	read := func(link net.Conn) {
		const mostBytes = 1 << 16
		for buffer := make([]byte, mostBytes); ; {
			length, err := link.Read(buffer)
			if err != nil {
				pass(packet{link: link, isLast: true})
				return
			}
			if event := decode(buffer[:length]); event != nil {
				pass(packet{link: link, event: event})
			}
		}
	}
	go peer.Accept(listener, func(link *net.UnixConn) {
		pass(packet{link: link})
		go read(link)
	})
	return packets
}

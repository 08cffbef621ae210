package serve

import (
	"context"
	"io"
	"net/http"
)

// A link sends a file's bytes at the server's pace, and counts them.
type link struct {
	http.ResponseWriter
	server *Server
	ctx    context.Context
	// breaks drops the connection halfway through the body.
	breaks bool
}

// ReadFrom takes the body from http.ServeContent. It hands on the file itself, which the kernel can then send.
func (l *link) ReadFrom(source io.Reader) (sent int64, err error) {
	body, ok := source.(*io.LimitedReader)
	if !ok {
		return io.Copy(l.ResponseWriter, source)
	}
	length, piece := body.N, int64(1<<20)
	if l.breaks {
		length /= 2
	}
	if l.server.link != nil {
		piece = min(int64(l.server.link.Burst()/2), 128<<10)
	}
	for sent < length && err == nil {
		n := min(piece, length-sent)
		if l.server.link != nil {
			if err := l.server.link.WaitN(l.ctx, int(n)); err != nil {
				return sent, err
			}
		}
		n, err = io.CopyN(l.ResponseWriter, body.R, n)
		sent += n
		l.server.sent.Add(n)
	}
	if l.breaks {
		_ = http.NewResponseController(l.ResponseWriter).Flush() // the connection is dropped either way
		panic(http.ErrAbortHandler)
	}
	return sent, err
}

package serve

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// limiterOf returns nil for no limit. A burst of 20 ms makes up for sleeps that run over.
func limiterOf(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(max(1024, bytesPerSecond/50)))
}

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
	own := limiterOf(l.server.options.ConnectionBytesPerSecond) // a connection carries one reply at a time
	if own != nil {
		own.AllowN(time.Now(), own.Burst()) // or each reply would begin with a burst
	}
	limiters := slices.DeleteFunc([]*rate.Limiter{own, l.server.link}, func(limiter *rate.Limiter) bool {
		return limiter == nil
	})
	for _, limiter := range limiters {
		piece = min(piece, int64(limiter.Burst()/2), 128<<10)
	}
	for sent < length && err == nil {
		n := min(piece, length-sent)
		for _, limiter := range limiters {
			if err := limiter.WaitN(l.ctx, int(n)); err != nil {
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

package fetcher

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"net"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/feedtune/feedtune/internal/process/peer"
)

// A request is one packet: this, and then a text. python/feedtune_agent/ahead/link.py has the other side.
type request struct{ Op, Pass, A, B int64 }

const (
	// opBegin has the batches asked for in A, and a pass as JSON. The pass ends with the link.
	opBegin = iota
	// opWant has a position in A, and paths with a zero byte between them.
	opWant
	// opAdvance has the batches that were asked for and delivered.
	opAdvance
	// opAwait has a position. Its reply has the batches delivered, and the surprises.
	opAwait
	// opOpen has a time in A, and a path. Its reply has the depth, whether the copy is new, and the source's identity.
	opOpen
)

const mostPacketBytes, watchInterval = 1 << 16, 50 * time.Millisecond

// Serve fetches until the process that holds the cache has ended, or ctx has.
func Serve(ctx context.Context, listener net.Listener, handle Handle) error {
	defer listener.Close()
	shared, err := openCache(handle)
	if err != nil {
		return err
	}
	f := newFetcher(newCopies(shared))
	go peer.Accept(listener, func(link *net.UnixConn) { go f.serve(link) })
	for ticks := time.Tick(watchInterval); handle.isAlive(0) && ctx.Err() == nil; <-ticks {
		f.copies.enforce()
	}
	return nil
}

func (f *fetcher) serve(link *net.UnixConn) {
	defer link.Close()
	for packet := make([]byte, mostPacketBytes); ; {
		var r request
		length, _ := link.Read(packet)
		head, err := binary.Decode(packet[:max(0, length)], native, &r)
		if err != nil {
			return
		}
		switch text := packet[head:length]; r.Op {
		case opBegin:
			if p := new(pass); json.Unmarshal(text, p) == nil {
				f.begin(r.Pass, r.A, p)
				defer f.end(r.Pass)
			}
		case opWant:
			f.want(r.Pass, r.A, strings.Split(string(text), "\x00"))
		case opAdvance:
			f.advance(r.Pass, r.A, r.B)
		case opAwait:
			delivered, surprises, isOpen := f.await(r.Pass, r.A)
			if !isOpen {
				return
			}
			reply(link, delivered, int64(surprises), answer{})
		case opOpen:
			a, isNew := f.open(r.Pass, string(text), r.A), int64(0)
			if a.isNew {
				isNew = 1
			}
			reply(link, int64(a.depth), isNew, a)
		}
	}
}

// reply leaves a broken link to the next read.
func reply(link *net.UnixConn, a, b int64, with answer) {
	var rights []byte
	if with.file != nil {
		defer with.file.Close()
		rights = unix.UnixRights(int(with.file.Fd()))
	}
	numbers := native.AppendUint64(native.AppendUint64(nil, uint64(a)), uint64(b))
	_, _, _ = link.WriteMsgUnix(append(numbers, with.of.bytes()...), rights, nil)
}

package stream

import (
	"cmp"
	"context"
	"io"
	"math"
)

// A shardReader is one shard of a readAhead.
type shardReader struct {
	ahead *readAhead
	file  *file
	// chunks holds those that are planned and not used up. used bytes of the first are gone.
	chunks []*chunk
	first  *chunk
	used   int
	// position is where Read stands, and planned where the next chunk begins.
	position, planned int64
	ended             bool
	// err is why the bytes could not be read, as opposed to understood.
	err error

	// These are set by the first chunk. footer is the end of a Parquet file.
	handle handle
	about  about
	footer []byte
}

func (s *shardReader) learn(ctx context.Context, first *chunk) (err error) {
	s.about = s.handle.about()
	isWhole := first.offset == 0 && int64(len(first.data)) == s.about.size
	if s.file.format.container == parquetShard && !s.about.inOrder && !isWhole {
		s.footer, err = readFooter(ctx, s.handle, s.about.size)
	}
	return err
}

// unplanned returns how many bytes no chunk covers yet.
func (s *shardReader) unplanned() int64 {
	switch {
	case s.ended:
		return 0
	case s.about.size < 0:
		return math.MaxInt64
	}
	return s.about.size - int64(len(s.footer)) - s.planned
}

// await makes the next bytes ready, and reports whether there are any.
func (s *shardReader) await() bool {
	for s.err == nil {
		if len(s.chunks) == 0 || !s.chunks[0].isDone() || s.used == 0 {
			if s.ahead.topUp(s.ahead.aim); len(s.chunks) == 0 {
				return false
			}
		}
		c := s.chunks[0]
		if !c.isDone() {
			s.ahead.await(c)
			continue
		}
		if s.err = c.err; s.err == nil && s.used < len(c.data) {
			return true
		}
		s.ahead.release(c)
		s.chunks, s.used, s.ended = s.chunks[1:], 0, s.ended || c.isLast
	}
	return false
}

func (s *shardReader) Read(p []byte) (int, error) {
	if !s.await() {
		return 0, cmp.Or(s.err, io.EOF)
	}
	n := copy(p, s.chunks[0].data[s.used:])
	s.used, s.position = s.used+n, s.position+int64(n)
	return n, nil
}

func (s *shardReader) close() {
	if s.handle != nil {
		s.handle.close()
	}
}

package stream

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// A location is where a remote file is.
type location struct {
	address string
	store   *store
	// etag is the version that a listing gave, if any.
	etag string
}

// A store is what the files of one source share.
type store struct {
	authorize func(*http.Request) error
	// explain gives the cause of a refusal, and a remedy.
	explain func(*refusal) string
	// signsRanges says that a redirect may hold only for the range that was asked for.
	signsRanges atomic.Bool
}

func (s *store) explained(err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok && !mayPass(err) {
		return fmt.Errorf("%w: %s", err, s.explain(refused))
	}
	return err
}

// A remoteHandle reads in ranges where the server serves them and can tell one version of the
// file from the next. Otherwise it reads one reply from the start, and after a break proves
// by a checksum that the new reply begins as the old one did.
type remoteHandle struct {
	client   *client
	location *location
	redirect redirect

	known, inOrder bool
	size           int64
	etag, modified string

	body     io.ReadCloser
	position int64
	checksum uint32
}

func (h *remoteHandle) about() about {
	return about{size: h.size, version: fmt.Sprint(h.size, h.etag), inOrder: h.inOrder}
}

func (h *remoteHandle) close() {
	if h.body != nil {
		_ = h.body.Close() // it was only read
		h.body = nil
	}
}

func (h *remoteHandle) read(ctx context.Context, p []byte, offset int64) (filled int, err error) {
	err = h.client.persist(ctx, func() (bool, error) {
		read := h.readRange
		if h.inOrder {
			read = h.readInOrder
		}
		n, err := read(ctx, p[filled:], offset+int64(filled))
		filled += n
		return n > 0, err
	})
	return filled, h.location.store.explained(err)
}

func (h *remoteHandle) readRange(ctx context.Context, p []byte, offset int64) (int, error) {
	if h.known {
		if p = p[:max(0, min(int64(len(p)), h.size-offset))]; len(p) == 0 {
			return 0, nil
		}
	}
	response, err := h.get(ctx, fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1))
	if refused, ok := errors.AsType[*refusal](err); ok && refused.status == http.StatusRequestedRangeNotSatisfiable {
		if h.known {
			return 0, final{ErrChanged}
		}
		h.inOrder = true // it is empty, or ends here
		return h.readInOrder(ctx, p, offset)
	}
	if err != nil {
		return 0, err
	}
	// Some servers send a range with the status 200, so the header decides.
	first, last, size, isRange := contentRange(response.Header)
	if !isRange {
		first, last, size = 0, response.ContentLength-1, response.ContentLength
	}
	if !h.known && (!isRange || !canTellVersions(response.Header)) {
		isWhole := isRange && first == 0 && last == size-1 ||
			!isRange && offset == 0 && size >= 0 && size != int64(len(p))
		if h.inOrder = true; !isWhole {
			_ = response.Body.Close()
		} else if err := h.adopt(response); err != nil {
			return 0, err
		}
		return h.readInOrder(ctx, p, offset)
	}
	defer response.Body.Close()
	if err := h.checkVersion(response.Header, size); err != nil {
		return 0, err
	}
	if first > offset || last < offset {
		return 0, fmt.Errorf("the server sent bytes %d to %d, and not those from %d", first, last, offset)
	}
	if _, err := io.CopyN(io.Discard, response.Body, offset-first); err != nil {
		return 0, cutShort(err)
	}
	n, err := io.ReadFull(response.Body, p[:min(int64(len(p)), size-offset)])
	return n, cutShort(err)
}

func (h *remoteHandle) readInOrder(ctx context.Context, p []byte, offset int64) (n int, err error) {
	if h.known && h.size >= 0 && offset >= h.size {
		return 0, nil
	}
	if h.body == nil {
		response, err := h.get(ctx, "")
		if err == nil {
			err = h.adopt(response)
		}
		if err != nil {
			return 0, err
		}
	}
	if _, err = io.CopyN(io.Discard, (*checksummed)(h), offset-h.position); err == nil {
		for err == nil && n < len(p) {
			var more int
			more, err = (*checksummed)(h).Read(p[n:])
			n += more
		}
	}
	if err != nil {
		h.close()
	}
	if errors.Is(err, io.EOF) && (h.size < 0 || h.position == h.size) {
		return n, nil
	}
	return n, cutShort(err)
}

// adopt takes a reply that holds the whole file, and reads on to where the last one broke off.
func (h *remoteHandle) adopt(response *http.Response) error {
	err := h.checkVersion(response.Header, response.ContentLength)
	again := crc32.New(castagnoli)
	if err == nil {
		_, err = io.CopyN(again, response.Body, h.position)
	}
	if err == nil && again.Sum32() != h.checksum {
		err = final{ErrChanged}
	}
	if err != nil {
		_ = response.Body.Close()
		return cutShort(err)
	}
	h.body = response.Body
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksummed reads a handle's body, and keeps its position and checksum.
type checksummed remoteHandle

func (c *checksummed) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	c.position, c.checksum = c.position+int64(n), crc32.Update(c.checksum, castagnoli, p[:n])
	return n, err
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the reply broke off")
	}
	return err
}

func (h *remoteHandle) checkVersion(header http.Header, size int64) error {
	etag, modified := header.Get("ETag"), header.Get("Last-Modified")
	if etag != "" {
		modified = "" // mirrors of one file differ in it
	}
	if !h.known {
		h.known, h.size, h.etag, h.modified = true, size, etag, modified
	}
	listed := strings.Trim(h.location.etag, `"`)
	if size != h.size && min(size, h.size) >= 0 || etag != h.etag || modified != h.modified ||
		listed != "" && etag != "" && listed != strings.Trim(etag, `"`) {
		return final{ErrChanged}
	}
	return nil
}

// canTellVersions is false for a date so recent that the file could change again within its second.
func canTellVersions(header http.Header) bool {
	if etag := header.Get("ETag"); etag != "" {
		return true
	}
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	now, nowErr := http.ParseTime(header.Get("Date"))
	return err == nil && nowErr == nil && now.Sub(modified) > time.Second
}

func contentRange(header http.Header) (first, last, size int64, ok bool) {
	_, err := fmt.Sscanf(header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size)
	return first, last, size, err == nil && 0 <= first && first <= last && last < size
}

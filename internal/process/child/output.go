package child

import (
	"bytes"
	"cmp"
	"io"
	"sync"

	"github.com/feedtune/feedtune/internal/base/redact"
)

const (
	tailBytes    = 8 << 10
	maxLineBytes = 68 << 10
)

// outputTail keeps the end of what user code prints, to explain a crash. It
// works in whole lines, so that no secret is cut in two before it is masked.
type outputTail struct {
	echo   io.Writer
	onLine func(string)

	mu      sync.Mutex
	tail    []byte
	partial []byte
}

func (o *outputTail) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.partial = append(o.partial, data...)
	end := bytes.LastIndexAny(o.partial, "\r\n") + 1
	if len(o.partial) > maxLineBytes && end == 0 {
		end = cmp.Or(bytes.LastIndexByte(o.partial, ' ')+1, len(o.partial))
	}
	o.take(end)
	return len(data), nil
}

func (o *outputTail) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.take(len(o.partial))
}

func (o *outputTail) take(count int) {
	lines := o.partial[:count]
	if o.echo != nil && count > 0 {
		_, _ = io.WriteString(o.echo, redact.Text(string(lines))) // a closed stderr must not block the loader
	}
	if o.onLine != nil {
		for line := range bytes.FieldsFuncSeq(lines, func(r rune) bool { return r == '\n' || r == '\r' }) {
			o.onLine(string(line))
		}
	}
	o.tail = append(o.tail, lines...)
	if excess := len(o.tail) - tailBytes; excess > 0 {
		if cut := bytes.IndexAny(o.tail[excess:len(o.tail)-1], "\r\n"); cut >= 0 {
			excess += cut + 1
		} else {
			excess += bytes.IndexByte(o.tail[excess:], ' ') + 1
		}
		o.tail = append(o.tail[:0], o.tail[excess:]...)
	}
	o.partial = append(o.partial[:0], o.partial[count:]...)
}

func (o *outputTail) reset() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail = o.tail[:0]
}

func (o *outputTail) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return redact.Text(string(o.tail))
}

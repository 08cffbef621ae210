package builtin

import (
	"net/http"
	"sync"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// A probeObserver passes the traffic on, and times the link from its first byte to its latest.
type probeObserver struct {
	recorder *probe.Recorder

	mu          sync.Mutex
	bytes       int
	first, last time.Time
}

func (o *probeObserver) Requesting() error { return o.recorder.Requesting() }

func (o *probeObserver) Received(bytes int) {
	o.recorder.Traffic(probe.Traffic{Bytes: int64(bytes)})
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last = time.Now(); o.bytes == 0 {
		o.first = o.last
	}
	o.bytes += bytes
}

// bytesPerSecond is infinite while the link has not been timed.
func (o *probeObserver) bytesPerSecond() float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return float64(max(1, o.bytes)) / o.last.Sub(o.first).Seconds()
}

func (o *probeObserver) Failed(status int, retryAfter time.Duration) {
	if o.recorder.Traffic(probe.Traffic{Retries: 1}); status == http.StatusTooManyRequests {
		o.recorder.Refused(retryAfter)
	}
}

// A listingObserver is for Open, which makes one request at a time.
type listingObserver struct{ traffic *probe.Traffic }

func (o listingObserver) Requesting() error {
	o.traffic.Requests++
	return nil
}

func (o listingObserver) Received(bytes int) { o.traffic.Bytes += int64(bytes) }

func (o listingObserver) Failed(int, time.Duration) { o.traffic.Retries++ }

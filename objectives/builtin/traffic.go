package builtin

import (
	"net/http"
	"time"

	"github.com/feedtune/feedtune/probe"
)

type probeObserver struct{ recorder *probe.Recorder }

func (o probeObserver) Requesting() error { return o.recorder.Requesting() }

func (o probeObserver) Received(bytes int) { o.recorder.Traffic(probe.Traffic{Bytes: int64(bytes)}) }

func (o probeObserver) Failed(status int, retryAfter time.Duration) {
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

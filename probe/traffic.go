package probe

import (
	"fmt"
	"sync"
	"time"
)

// Traffic is what a loader asked of its servers, as far as that can be observed.
type Traffic struct {
	Requests int64 `json:"requests"`
	// Retries counts the requests that failed in a way that clients try again.
	Retries int64 `json:"retries"`
	Bytes   int64 `json:"bytes"`
}

// Add returns the sum of both.
func (t Traffic) Add(other Traffic) Traffic {
	return Traffic{t.Requests + other.Requests, t.Retries + other.Retries, t.Bytes + other.Bytes}
}

// A trafficLog may be written from any goroutine.
type trafficLog struct {
	mu         sync.Mutex
	total      Traffic
	refused    bool
	retryAfter time.Duration
}

// Traffic adds to the probe's traffic. Any goroutine may call it.
func (r *Recorder) Traffic(more Traffic) {
	r.traffic.mu.Lock()
	defer r.traffic.mu.Unlock()
	r.traffic.total = r.traffic.total.Add(more)
}

// Requesting counts a request, or returns ErrOutOfTime if the plan allows no more. Any goroutine may call it.
func (r *Recorder) Requesting() error {
	r.traffic.mu.Lock()
	defer r.traffic.mu.Unlock()
	if r.plan.MaxRequests > 0 && r.traffic.total.Requests >= r.plan.MaxRequests {
		return ErrOutOfTime
	}
	r.traffic.total.Requests++
	return nil
}

// RequestsLeft returns how many more requests the plan allows, if it has a limit.
func (r *Recorder) RequestsLeft() (left int64, limited bool) {
	if r.plan.MaxRequests == 0 {
		return 0, false
	}
	return max(0, r.plan.MaxRequests-r.traffic.sum().Requests), true
}

func (r *Recorder) isOutOfRequests() bool {
	left, limited := r.RequestsLeft()
	return limited && left == 0
}

// Refused reports a reply of HTTP 429, which fails the probe with RateLimited: the
// client's back-off would pass for a slow configuration, or a hang. Any goroutine may call it.
func (r *Recorder) Refused(retryAfter time.Duration) {
	r.traffic.mu.Lock()
	defer r.traffic.mu.Unlock()
	r.traffic.refused, r.traffic.retryAfter = true, max(r.traffic.retryAfter, retryAfter)
}

func (l *trafficLog) sum() Traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

// verdict returns why the probe may ask for no more, or nil.
func (l *trafficLog) verdict() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refused {
		return &Failure{Code: RateLimited, RetryAfter: l.retryAfter,
			Message: fmt.Sprintf("the server answered 429 Too Many Requests within %d requests",
				max(1, l.total.Requests))}
	}
	return nil
}

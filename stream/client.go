package stream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/feedtune/feedtune/internal/base/retry"
)

// An Observer hears of every request. Its methods are called from many goroutines.
type Observer interface {
	// Requesting comes before each request. An error stops it, and ends the pass.
	Requesting() error
	// Failed reports a request that is to be repeated. status is 0 if no reply refused it.
	Failed(status int, retryAfter time.Duration)
	Received(bytes int)
}

type observerKey struct{}

// WithObserver returns a context under which Open and Batches report to an Observer.
func WithObserver(ctx context.Context, observer Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

func observerOf(ctx context.Context) Observer {
	if observer, ok := ctx.Value(observerKey{}).(Observer); ok {
		return observer
	}
	return nobody{}
}

type nobody struct{}

func (nobody) Requesting() error         { return nil }
func (nobody) Failed(int, time.Duration) {}
func (nobody) Received(int)              {}

// A client makes the requests of one Dataset.
type client struct {
	Opener
	http *http.Client
	// reached says that a server has answered. Until then a wrong address is likelier than a hiccup.
	reached atomic.Bool
	// quietUntil holds every worker back after one of them was told to wait.
	quietUntil atomic.Int64
}

func newClient(o Opener) *client {
	o.Timeout, o.Retries, o.Backoff =
		cmp.Or(o.Timeout, 30*time.Second), cmp.Or(o.Retries, 10), cmp.Or(o.Backoff, 100*time.Millisecond)
	if o.Transport == nil {
		// HTTP/2 would put all the workers on one connection, which stores limit, and would announce sendOnce's body.
		protocols := new(http.Protocols)
		protocols.SetHTTP1(true)
		o.Transport = sendOnce{&http.Transport{
			Protocols: protocols, Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 1024,
			IdleConnTimeout: time.Minute, DisableCompression: true,
		}}
	}
	return &client{Opener: o, http: &http.Client{Transport: o.Transport, CheckRedirect: checkRedirect}}
}

// sendOnce keeps Go from repeating a request unseen and uncounted when a
// connection breaks, which it does unless the request has a body.
type sendOnce struct{ *http.Transport }

func (s sendOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	withBody := *request
	withBody.Body = io.NopCloser(strings.NewReader(""))
	return s.Transport.RoundTrip(&withBody)
}

func checkRedirect(request *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("it redirects in a circle")
	}
	request.Header.Del("Referer") // it would hold a signature
	if !sameOrigin(request.URL, via[0].URL) {
		if request.Context().Value(resolvingKey{}) != nil {
			return http.ErrUseLastResponse
		}
		request.Header.Del("Authorization")
		request.Header.Del("X-Amz-Security-Token")
	}
	if err := observerOf(request.Context()).Requesting(); err != nil {
		return final{err}
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

// A final error is not fixed by asking again.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// A refusal is a reply whose status is an error.
type refusal struct {
	status int
	header http.Header
	body   []byte
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the server answered %d %s", r.status, http.StatusText(r.status))
}

// get makes one request. The reply's body times out when it stalls.
func (c *client) get(ctx context.Context, address string, prepare func(*http.Request) error) (*http.Response, error) {
	if err := pause(ctx, time.Until(time.Unix(0, c.quietUntil.Load()))); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{ctx: ctx, cancel: cancel, timeout: c.Timeout, observer: observerOf(ctx)}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err == nil {
		request.Header.Set("User-Agent", "feedtune")
		err = cmp.Or(prepare(request), body.observer.Requesting())
	}
	if err != nil {
		cancel(nil)
		return nil, final{withoutAddress(err)}
	}
	body.timer = time.AfterFunc(c.Timeout, func() { cancel(fmt.Errorf("the server sent nothing for %s", c.Timeout)) })
	response, err := c.http.Do(request)
	if body.timer.Stop(); err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), withoutAddress(err))
	}
	c.reached.Store(true)
	body.source, response.Body = response.Body, body
	if response.StatusCode >= http.StatusMultipleChoices {
		defer body.Close()
		text, _ := io.ReadAll(io.LimitReader(body, 8<<10)) // the status is enough
		return nil, &refusal{response.StatusCode, response.Header, text}
	}
	return response, nil
}

// withoutAddress drops the address from an error, since it may be signed.
func withoutAddress(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

// persist repeats attempt until it succeeds, fails for good, or has made no progress too often.
func (c *client) persist(ctx context.Context, attempt func() (progressed bool, err error)) error {
	for failures := 0; ; failures++ {
		progressed, err := attempt()
		if err == nil || ctx.Err() != nil || !mayPass(err) {
			return cmp.Or(ctx.Err(), err)
		}
		if progressed {
			failures = 0
		}
		if failures >= c.Retries || failures > 0 && !c.reached.Load() {
			remedy := "check the address and the network"
			if refused, ok := errors.AsType[*refusal](err); ok && refused.status == http.StatusTooManyRequests {
				remedy = "it limits the requests, so use fewer workers or larger reads, or log in"
			}
			return fmt.Errorf("%w, after %d attempts; %s", err, failures+1, remedy)
		}
		var status int
		var asked time.Duration
		if refused, ok := errors.AsType[*refusal](err); ok {
			status, asked = refused.status, retry.Asked(refused.header)
			if bytes.Contains(refused.body, []byte("<Code>SlowDown</Code>")) { // S3's way to say it
				status = http.StatusTooManyRequests
			}
		}
		observerOf(ctx).Failed(status, asked)
		backoff := c.Backoff << min(failures, 6)
		backoff = backoff/2 + rand.N(backoff)
		if until := time.Now().Add(max(asked, backoff)).UnixNano(); (asked > 0 ||
			status == http.StatusTooManyRequests) && until > c.quietUntil.Load() {
			c.quietUntil.Store(until)
		}
		if err := pause(ctx, backoff); err != nil {
			return err
		}
	}
}

func mayPass(err error) bool {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return retry.IsPassing(refused.status)
	}
	lookup, _ := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isFinal := errors.AsType[final](err)
	return !isFinal && !untrusted && (lookup == nil || !lookup.IsNotFound)
}

// getPage reads a page of a listing.
func (c *client) getPage(ctx context.Context, address string, prepare func(
	*http.Request,
) error) (page []byte, header http.Header, err error) {
	err = c.persist(ctx, func() (bool, error) {
		response, err := c.get(ctx, address, prepare)
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		header = response.Header
		page, err = io.ReadAll(io.LimitReader(response.Body, 64<<20))
		return false, err
	})
	return page, header, err
}

func pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// A watchedBody counts its bytes, and ends a read that gets none in time.
type watchedBody struct {
	source   io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	timeout  time.Duration
	observer Observer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	n, err := b.source.Read(p)
	b.timer.Stop()
	b.observer.Received(n)
	if err != nil && b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.source.Close()
}

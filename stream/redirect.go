package stream

import (
	"context"
	"errors"
	"net/http"
	"sync"
)

// A redirect is the signed address of a file, which saves asking for it before each read.
type redirect struct {
	sync.Mutex
	address string
	// isAbsent says that the file's own address serves it.
	isAbsent bool
}

// Under a context with resolvingKey, a redirect to another host is returned and not followed.
type resolvingKey struct{}

func (h *remoteHandle) get(ctx context.Context, span string) (*http.Response, error) {
	for refused, attempts := "", 0; attempts < 2; attempts++ {
		address, err := h.signedAddress(ctx, span, refused)
		if err != nil {
			return nil, err
		}
		if address == "" {
			break
		}
		response, err := h.ask(ctx, address, span, noAuthorization)
		if _, isRefusal := errors.AsType[*refusal](err); !isRefusal || mayPass(err) {
			return response, err
		}
		refused = address // it has expired, or was for another range
		h.location.store.signsRanges.Store(true)
	}
	response, err := h.ask(ctx, h.location.address, span, h.location.store.authorize)
	if err == nil && response.Request.Response != nil && response.Request.Header.Get("Authorization") == "" {
		h.redirect.Lock()
		defer h.redirect.Unlock()
		if !h.redirect.isAbsent {
			h.redirect.address = response.Request.URL.String()
		}
	}
	return response, err
}

// signedAddress returns one other than refused, or "" to ask the file's own.
func (h *remoteHandle) signedAddress(ctx context.Context, span, refused string) (string, error) {
	r := &h.redirect
	r.Lock() // through the request, so that the workers make only one
	defer r.Unlock()
	if r.address == refused {
		r.address = ""
	}
	if r.address != "" || r.isAbsent || span == "" || !h.location.store.signsRanges.Load() {
		return r.address, nil
	}
	response, err := h.ask(context.WithValue(ctx, resolvingKey{}, true), h.location.address, "",
		h.location.store.authorize)
	if moved, ok := errors.AsType[*refusal](err); ok && moved.status < http.StatusBadRequest &&
		moved.header.Get("Location") != "" {
		r.address = moved.header.Get("Location")
		return r.address, nil
	}
	if r.isAbsent = err == nil; r.isAbsent {
		_ = response.Body.Close()
	}
	return "", err
}

func (h *remoteHandle) ask(ctx context.Context, address, span string, authorize func(
	*http.Request,
) error) (*http.Response, error) {
	return h.client.get(ctx, address, func(request *http.Request) error {
		if span != "" {
			request.Header.Set("Range", span)
		}
		return authorize(request)
	})
}

func noAuthorization(*http.Request) error { return nil }

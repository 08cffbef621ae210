package fetcher

import (
	"context"
	"errors"
	"net"
)

// A Handle names the cache's files, which only Linux has.
type Handle struct{}

// Serve fails.
func Serve(context.Context, net.Listener, Handle) error { return errors.ErrUnsupported }

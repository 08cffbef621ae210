package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// MaxFieldBytes is the size of the largest image, member of a shard, or line that is read.
const MaxFieldBytes = 1 << 30

// ErrChanged means that a file was replaced or edited while it was read.
var ErrChanged = errors.New("it changed while it was read; read data that nothing writes to")

// A handle reads one version of one file. Its first read must end before any other begins.
type handle interface {
	// read fills p, or as much of it as the file holds.
	read(ctx context.Context, p []byte, offset int64) (int, error)
	about() about
	close()
}

// about is what a handle knows of its file. A remote one learns it from the first read.
type about struct {
	// size is -1 while it is not known.
	size int64
	// version tells this file from another of the same name, and is the same for a local copy.
	version string
	// inOrder says that each read must wait for the last, and begin at or after its end.
	inOrder bool
}

func (d *Dataset) open(f *file) (handle, error) {
	if f.remote != nil {
		return &remoteHandle{client: d.client, location: f.remote, size: -1}, nil
	}
	h, err := openLocal(f.name)
	if err != nil {
		return nil, err
	}
	return h, nil
}

// readWhole reads a lone image: a local one step bytes at once, and a remote one in one request.
func (d *Dataset) readWhole(ctx context.Context, f *file, step int) ([]byte, error) {
	h, err := d.open(f)
	if err != nil {
		return nil, err
	}
	defer h.close()
	if remote, ok := h.(*remoteHandle); ok {
		remote.inOrder, step = true, 64<<10
	}
	var data []byte
	for size := h.about().size; size < 0 || int64(len(data)) < size; size = h.about().size {
		if max(size, int64(len(data))) > MaxFieldBytes {
			return nil, tooLarge(max(size, int64(len(data))))
		}
		wanted := step
		if size >= 0 {
			data, wanted = slices.Grow(data, int(size)-len(data)), min(step, int(size)-len(data))
		}
		data = slices.Grow(data, wanted)
		n, err := h.read(ctx, data[len(data):len(data)+wanted], int64(len(data)))
		if data = data[:len(data)+n]; err != nil || n < wanted {
			return data, err
		}
	}
	return data, nil
}

func tooLarge(size int64) error {
	return fmt.Errorf("%d bytes is over the limit of %d for one field", size, MaxFieldBytes)
}

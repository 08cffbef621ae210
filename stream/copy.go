package stream

import (
	"context"
	"fmt"
	"io"
)

// Copy reads whole files by their index in Files, with the Workers, Prefetch and
// BufferSize of options. It passes each to save, and ends when that returns an error.
func (d *Dataset) Copy(ctx context.Context, indexes []int, options Options, save func(
	index int, content io.Reader,
) error) error {
	options, err := d.complete(options)
	if err != nil {
		return err
	}
	files := make([]*file, len(indexes))
	for i, index := range indexes {
		whole := *d.files[index]
		whole.format = format{}
		files[i] = &whole
	}
	ahead := newReadAhead(ctx, d, files, 0, options, new(splitter))
	defer ahead.close()
	for i, index := range indexes {
		s := ahead.present()
		if err = save(index, s); err == nil {
			err = ahead.finish()
		}
		if s.err != nil {
			return fmt.Errorf("%s: %w", files[i].name, s.err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

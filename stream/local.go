package stream

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
)

// A localHandle is an open file on this machine.
type localHandle struct {
	file   *os.File
	opened fs.FileInfo
}

func openLocal(path string) (*localHandle, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &localHandle{file, info}, nil
}

func (h *localHandle) read(_ context.Context, p []byte, offset int64) (int, error) {
	n, err := h.file.ReadAt(p[:max(0, min(int64(len(p)), h.opened.Size()-offset))], offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if now, err := h.file.Stat(); err != nil || now.Size() != h.opened.Size() ||
		!now.ModTime().Equal(h.opened.ModTime()) {
		return 0, errors.Join(err, ErrChanged)
	}
	return n, nil
}

func (h *localHandle) about() about {
	return about{size: h.opened.Size(), version: strconv.FormatInt(h.opened.Size(), 10)}
}

func (h *localHandle) close() { _ = h.file.Close() }

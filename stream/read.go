package stream

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// MaxFieldBytes is the size of the largest file, or member of a shard, that is read.
const MaxFieldBytes = 1 << 30

// A record is a sample before decoding. The fields of a lone image file are
// nil: a worker reads it, so that slow opens overlap.
type record struct {
	source, key string
	fields      map[string][]byte
}

// records yields every sample once, with the files in the order of the seed.
func (d *Dataset) records(options Options) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for _, i := range rand.New(rand.NewPCG(options.Seed, 0)).Perm(len(d.files)) {
			file := d.files[i]
			if !isShard(file) {
				if !yield(record{source: file, key: strings.TrimSuffix(file, filepath.Ext(file))}, nil) {
					return
				}
				continue
			}
			more, err := readShard(file, options.BufferSize, func(r record) bool { return yield(r, nil) })
			if err != nil {
				yield(record{}, fmt.Errorf("%s: %w; replace or remove this shard", file, err))
			}
			if !more {
				return
			}
		}
	}
}

// readShard groups neighbouring members that share a name up to the first dot.
func readShard(name string, bufferSize int, emit func(record) bool) (more bool, err error) {
	file, err := os.Open(name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	var source io.Reader = bufio.NewReaderSize(chunked{file, bufferSize}, bufferSize)
	if isCompressed(name) {
		if source, err = gzip.NewReader(source); err != nil {
			return false, err
		}
	}
	archive := tar.NewReader(source)
	var current record
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return current.fields == nil || emit(current), nil
		}
		if err != nil {
			return false, err
		}
		folder, base := path.Split(header.Name)
		if header.Typeflag != tar.TypeReg || isHidden(base) {
			continue
		}
		stem, field, _ := strings.Cut(base, ".")
		if key := folder + stem; key != current.key || current.fields == nil {
			if current.fields != nil && !emit(current) {
				return false, nil
			}
			current = record{source: name, key: key, fields: map[string][]byte{}}
		}
		if current.fields[strings.ToLower(field)], err = readAll(archive, header.Size); err != nil {
			return false, fmt.Errorf("%s: %w", header.Name, err)
		}
	}
}

func readImageFile(name string, bufferSize int) (map[string][]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := readAll(chunked{file, bufferSize}, info.Size())
	return map[string][]byte{extension(name): data}, err
}

func readAll(source io.Reader, size int64) ([]byte, error) {
	if size > MaxFieldBytes {
		return nil, fmt.Errorf("%d bytes is over the limit of %d for one file", size, MaxFieldBytes)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(source, data)
	return data, err
}

// chunked asks the operating system for at most size bytes at once.
type chunked struct {
	source io.Reader
	size   int
}

func (c chunked) Read(p []byte) (int, error) { return c.source.Read(p[:min(len(p), c.size)]) }

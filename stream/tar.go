package stream

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
)

const tarBlock = 512

// metadataMember is what WebDataset passes over, besides names without a dot.
var metadataMember = regexp.MustCompile(`^__[^/]*__($|/)`)

// parseTar groups neighbouring members that share a name up to the first dot.
func parseTar(s *shardReader, from Cursor, emit func(record) error) (int64, error) {
	plain, err := s.file.format.decompress(s)
	if err != nil {
		return 0, err
	}
	source := &counted{plain, from.Offset}
	archive := tar.NewReader(source)
	seekable, number := s.file.format.compression == "", 0
	if seekable {
		number = from.Record
	}
	var current record
	for {
		start := (source.position + tarBlock - 1) / tarBlock * tarBlock
		current.storedBytes = int(start - current.offset)
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return start, err
		}
		folder, base := path.Split(header.Name)
		stem, field, hasType := strings.Cut(base, ".")
		if header.Typeflag != tar.TypeReg || isHidden(base) || !hasType || metadataMember.MatchString(header.Name) {
			if _, err := io.Copy(io.Discard, archive); err != nil {
				return start, err
			}
			continue
		}
		if key := folder + stem; key != current.key || current.fields == nil {
			if current.fields != nil {
				if err := emit(current); err != nil {
					return 0, err
				}
			}
			current = record{key: key, fields: make(map[string][]byte, 2), offset: start, at: Cursor{Record: number}}
			if number++; seekable {
				current.at.Offset = start
			}
		}
		if current.fields[strings.ToLower(field)] != nil {
			return current.offset, fmt.Errorf("%s is in it twice", header.Name)
		}
		if current.fields[strings.ToLower(field)], err = readExactly(archive, header.Size); err != nil {
			return current.offset, fmt.Errorf("%s: %w", header.Name, err)
		}
	}
	// The checksum of a compressed shard comes last.
	if _, err := io.Copy(io.Discard, source); err != nil || current.fields == nil {
		return source.position, err
	}
	return 0, emit(current)
}

func readExactly(source io.Reader, size int64) ([]byte, error) {
	if size > MaxFieldBytes {
		return nil, tooLarge(size)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(source, data)
	return data, err
}

type counted struct {
	source   io.Reader
	position int64
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.position += int64(n)
	return n, err
}

package stream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"
)

// MaxRowGroupBytes is the size of the largest row group, or of a whole Parquet file
// from a server without ranges. One is held in memory at a time.
const MaxRowGroupBytes = 4 << 30

// readFooter returns the end of a Parquet file, from the start of its metadata.
// Where the end is no footer, it returns the last bytes for parseParquet to refuse.
func readFooter(ctx context.Context, h handle, size int64) ([]byte, error) {
	const usual, trailer = 64 << 10, 8
	footer := make([]byte, min(size, usual))
	if _, err := h.read(ctx, footer, size-int64(len(footer))); err != nil ||
		!bytes.HasSuffix(footer, []byte("PAR1")) || size < trailer {
		return footer, err
	}
	length := int64(binary.LittleEndian.Uint32(footer[len(footer)-trailer:])) + trailer
	if length <= int64(len(footer)) || length > min(size, MaxFieldBytes) {
		return footer[max(0, int64(len(footer))-length):], nil
	}
	rest := make([]byte, length-int64(len(footer)))
	_, err := h.read(ctx, rest, size-length)
	return append(rest, footer...), err
}

// parquetBytes is the parts of a file that are in memory: its end, and one row group.
type parquetBytes struct {
	footer, group           []byte
	footerStart, groupStart int64
}

func (b *parquetBytes) ReadAt(p []byte, offset int64) (int, error) {
	part, at := b.group, offset-b.groupStart
	if offset >= b.footerStart {
		part, at = b.footer, offset-b.footerStart
	}
	if at < 0 || at >= int64(len(part)) {
		return 0, errors.New("its metadata points outside its data")
	}
	if n := copy(p, part[at:]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func parseParquet(s *shardReader, from Cursor, emit func(record) error) (offset int64, err error) {
	held := &parquetBytes{footer: s.footer, footerStart: s.about.size - int64(len(s.footer))}
	if s.footer == nil { // all that is left of the file stands in for it
		held.footerStart = s.position
		if held.footer, err = io.ReadAll(io.LimitReader(s, MaxRowGroupBytes)); err != nil {
			return 0, err
		}
	}
	var file *parquet.File
	if err := guarded(func() (err error) {
		file, err = parquet.OpenFile(held, held.footerStart+int64(len(held.footer)), parquet.SkipMagicBytes(true),
			parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		return err
	}); err != nil {
		return held.footerStart, fmt.Errorf("it is no whole Parquet file: %w", err)
	}
	columns, number := columnsOf(file.Schema()), 0
	for i, group := range file.RowGroups() {
		first := number
		if number += int(group.NumRows()); number <= from.Record || number == first {
			continue
		}
		start, end := extentOf(file, i)
		if s.footer != nil {
			if start < s.position || end < start || end > held.footerStart || end-start > MaxRowGroupBytes {
				return start,
					fmt.Errorf("a row group is out of order, or over the limit of %d bytes", int64(MaxRowGroupBytes))
			}
			held.groupStart, held.group = start, slices.Grow(held.group[:0], int(end-start))[:end-start]
			_, _ = io.CopyN(io.Discard, s, start-s.position) // an error shows in the next read
			if _, err := io.ReadFull(s, held.group); err != nil {
				return start, err
			}
		}
		if err := eachRow(group, func(row parquet.Row) error {
			r := record{
				key:         s.file.name + "#" + strconv.Itoa(first),
				storedBytes: int((end - start) / group.NumRows()), offset: start,
				at: Cursor{Record: first, Offset: start},
			}
			r.fields, r.mayBeImages = columns.fieldsOf(row)
			first++
			return emit(r)
		}); err != nil || first != number {
			return start, cmp.Or(err, errors.New("a row group lacks rows"))
		}
	}
	return 0, nil
}

func extentOf(file *parquet.File, group int) (start, end int64) {
	for i, column := range file.Metadata().RowGroups[group].Columns {
		begins := column.MetaData.DataPageOffset
		if dictionary := column.MetaData.DictionaryPageOffset; dictionary > 0 {
			begins = min(begins, dictionary)
		}
		if end = max(end, begins+column.MetaData.TotalCompressedSize); i == 0 || begins < start {
			start = begins
		}
	}
	return start, end
}

func eachRow(group parquet.RowGroup, visit func(parquet.Row) error) error {
	var rows parquet.Rows
	if err := guarded(func() error { rows = group.Rows(); return nil }); err != nil {
		return err
	}
	defer rows.Close()
	buffer := make([]parquet.Row, 64)
	for {
		var n int
		err := guarded(func() (err error) {
			n, err = rows.ReadRows(buffer)
			return err
		})
		for _, row := range buffer[:n] {
			if err := visit(row); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) || err == nil && n == 0 {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

package stream

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
)

// parseLines only cuts the lines. The workers parse them.
func parseLines(s *shardReader, from Cursor, emit func(record) error) (int64, error) {
	plain, err := s.file.format.decompress(s)
	if err != nil {
		return 0, err
	}
	seekable, number := s.file.format.compression == "", 0
	if seekable {
		number = from.Record
	}
	start, end := from.Offset, from.Offset
	source := &failing{source: plain}
	lines := bufio.NewScanner(source)
	lines.Buffer(make([]byte, 64<<10), MaxFieldBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF && source.err == nil) // half a line is no line
		end += int64(advance)
		return advance, line, err
	})
	for ; lines.Scan(); start = end {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		r := record{
			key: s.file.name + "#" + strconv.Itoa(number), line: bytes.Clone(line), storedBytes: int(end - start),
			offset: start, at: Cursor{Record: number},
		}
		if number++; seekable {
			r.at.Offset = start
		}
		if err := emit(r); err != nil {
			return 0, err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return start, fmt.Errorf("a line is over the limit of %d bytes", MaxFieldBytes)
	}
	return start, lines.Err()
}

// failing remembers an error other than the end.
type failing struct {
	source io.Reader
	err    error
}

func (f *failing) Read(p []byte) (int, error) {
	n, err := f.source.Read(p)
	if !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}

// Python writes NaN and Infinity, which JSON lacks. They are read as text.
var stringOrNaN = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

func quoted(token []byte) []byte {
	if token[0] == '"' {
		return token
	}
	return strconv.AppendQuote(nil, string(token))
}

// fieldsOfLine gives a string as its text, and any other value as its JSON.
func fieldsOfLine(line []byte) (map[string][]byte, error) {
	var members map[string]json.RawMessage
	err := json.Unmarshal(line, &members)
	if err != nil {
		err = json.Unmarshal(stringOrNaN.ReplaceAllFunc(line, quoted), &members)
	}
	if err != nil || members == nil {
		return nil, fmt.Errorf("the line is no JSON object in UTF-8: %w", cmp.Or(err, errors.New("null")))
	}
	fields := make(map[string][]byte, len(members))
	for name, value := range members {
		var text string
		if fields[name] = value; value[0] != '"' {
			continue
		}
		if fields[name] = value[1 : len(value)-1]; bytes.ContainsRune(value, '\\') &&
			json.Unmarshal(value, &text) == nil {
			fields[name] = []byte(text)
		}
	}
	return fields, nil
}

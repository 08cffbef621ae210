package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
)

// A record is a sample before decoding. A lone image has no fields yet: a worker
// reads it, so that slow opens overlap. A line of JSON has none either.
type record struct {
	file   *file
	key    string
	fields map[string][]byte
	line   []byte
	// mayBeImages names the fields that have to be looked at, since no extension gives their type.
	mayBeImages []string
	storedBytes int
	at          Cursor
	// offset is where it begins in its shard, after decompression.
	offset int64
	after  place
}

// A RecordError is a record that cannot be read.
type RecordError struct {
	// Shard is the file's path or address. Offset counts its bytes, after any decompression.
	Shard  string
	Offset int64
	Err    error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("%s: %v, in the record at offset %d; replace or remove this file", e.Shard, e.Err, e.Offset)
}

func (e *RecordError) Unwrap() error { return e.Err }

// errEnough ends a parser whose records are no longer wanted.
var errEnough = errors.New("enough")

// A parser emits the records of a shard from a cursor on, or from an earlier one. It
// sets their offset, and the Offset and Record of their cursor. With an error it returns where that lies.
type parser func(s *shardReader, from Cursor, emit func(record) error) (offset int64, err error)

var parsers = map[container]parser{tarShard: parseTar, jsonLines: parseLines, parquetShard: parseParquet}

// filesOf returns a rank's files in the order of the seed. With fewer files than
// ranks each rank reads them all, and keeps every stride-th record.
func (d *Dataset) filesOf(options Options) (files []*file, stride int) {
	if stride = 1; len(d.files) < options.WorldSize {
		stride = options.WorldSize
	}
	for place, i := range rand.New(rand.NewPCG(options.Seed, 0)).Perm(len(d.files)) {
		if stride > 1 || place%options.WorldSize == options.Rank {
			files = append(files, d.files[i])
		}
	}
	return files, stride
}

// records yields a rank's records from a cursor on, before any shuffling.
func (d *Dataset) records(ctx context.Context, from Cursor, options Options, timer *splitter) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		files, stride := d.filesOf(options)
		shards := slices.DeleteFunc(slices.Clone(files[min(from.Shard, len(files)):]), func(f *file) bool {
			return f.format.container == loneImage
		})
		ahead := newReadAhead(ctx, d, shards, from.Offset, options, timer)
		defer ahead.close()
		for at := from; at.Shard < len(files); at = (Cursor{Shard: at.Shard + 1}) {
			f := files[at.Shard]
			err := readFile(ahead, f, at, func(r record) error {
				r.file, r.at.Shard = f, at.Shard
				if r.at.Record < at.Record || stride > 1 && (r.at.Record+at.Shard)%stride != options.Rank ||
					!options.Only.keeps(r) || yield(r, nil) {
					return nil
				}
				return errEnough
			})
			if fault, isDamage := errors.AsType[*RecordError](err); isDamage && options.SkipDamaged {
				d.damage.add(fault)
				err = ahead.finish()
			}
			if err != nil {
				if !errors.Is(err, errEnough) {
					yield(record{}, err)
				}
				return
			}
		}
	}
}

func readFile(ahead *readAhead, f *file, from Cursor, emit func(record) error) error {
	if f.format.container == loneImage {
		return emit(record{key: strings.TrimSuffix(f.name, path.Ext(f.name))})
	}
	s := ahead.present()
	if s.await(); s.err == nil && from.Version != "" && from.Version != s.about.version {
		return fmt.Errorf("%s has changed since the position was saved; start the pass anew", f.name)
	}
	var offset int64
	var err error
	if s.err == nil {
		offset, err = parsers[f.format.container](s, from, func(r record) error {
			if r.at.Version = s.about.version; f.format.compression != "" {
				ratio := min(1, float64(s.position)/float64(r.offset+int64(r.storedBytes)))
				r.storedBytes = int(ratio*float64(r.storedBytes)) + 1
			}
			return emit(r)
		})
	}
	if err == nil && s.err == nil {
		err = ahead.finish()
	}
	switch {
	case errors.Is(err, errEnough):
		return err
	case s.err != nil:
		return fmt.Errorf("%s: %w", f.name, s.err)
	case err != nil:
		return &RecordError{f.name, offset, err}
	}
	return nil
}

// shuffled permutes each block of ShuffleBuffer records, and yields one block while
// it reads the next. Unlike a reservoir, a block can be read again from one cursor.
func shuffled(records iter.Seq2[record, error], from *Position, options Options) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		count, skip := from.Count-int64(from.Skip), from.Skip
		var filling, draining []record
		seal := func() {
			start := filling[0].at
			if len(filling) > 1 {
				rand.New(rand.NewPCG(options.Seed, uint64(count)<<16|uint64(options.Rank))).Shuffle(len(filling),
					func(i, j int) {
						filling[i], filling[j] = filling[j], filling[i]
					})
			}
			for i := range filling {
				filling[i].after = place{from, start, i + 1, count + int64(i) + 1}
			}
			count += int64(len(filling))
			filling, draining, skip = nil, filling[min(skip, len(filling)):], 0
		}
		drain := func(most int) bool {
			for ; most > 0 && len(draining) > 0; most-- {
				r := draining[0]
				if draining[0], draining = (record{}), draining[1:]; !yield(r, nil) {
					return false
				}
			}
			return true
		}
		for r, err := range records {
			if err != nil {
				yield(r, err)
				return
			}
			if filling = append(filling, r); len(filling) >= options.ShuffleBuffer {
				if !drain(len(draining)) {
					return
				}
				seal()
			}
			if !drain(1) {
				return
			}
		}
		if drain(len(draining)) && len(filling) > 0 {
			seal()
			drain(len(draining))
		}
	}
}

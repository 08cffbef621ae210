package check

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"image/png"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/feedtune/feedtune/objectives/builtin"
	"github.com/feedtune/feedtune/stream"
)

// Builtin is the built-in loader as a Subject. Its ranks are read in turn.
type Builtin struct {
	Dataset *stream.Dataset
	Ranks   int
}

// Read implements Subject.
func (b Builtin) Read(ctx context.Context, order Order) (passes []Pass, err error) {
	options := builtin.OptionsOf(order.Config, order.Seed)
	options.Side, options.WorldSize = 0, max(1, b.Ranks)
	order.Limit /= time.Duration(options.WorldSize)
	for options.Rank = range options.WorldSize {
		options.From = nil
		pass, position, err := b.read(ctx, options, order, order.ResumeAfter)
		if err == nil && order.ResumeAfter > 0 {
			before := pass
			var whole Pass
			if whole, _, err = b.read(ctx, options, order, 0); err == nil {
				options.From = &position
				pass, _, err = b.read(ctx, options, order, 0)
				pass.Before, pass.Expected = &before, whole.after(before.Samples)
			}
		}
		if err != nil {
			return nil, err
		}
		passes = append(passes, pass)
	}
	return passes, nil
}

// after returns a pass without its first samples.
func (p Pass) after(samples int) *Pass {
	samples = min(samples, p.Samples)
	rest := Pass{Hashes: map[string][]int64{}, Samples: p.Samples - samples, Complete: p.Complete}
	for field, prints := range p.Hashes {
		rest.Hashes[field] = prints[samples:]
	}
	return &rest
}

func (b Builtin) read(
	ctx context.Context, options stream.Options, order Order, mostBatches int,
) (Pass, stream.Position, error) {
	notes := notes{
		Pass: Pass{
			Hashes: map[string][]int64{}, Saved: map[string][]byte{}, SharedQueue: true, IgnoresGlobalSeeds: true,
			State: "loader", Complete: true,
		}, kinds: map[Kind]int{},
	}
	var position stream.Position
	began := time.Now()
	for batch, err := range b.Dataset.Batches(ctx, options) {
		if err != nil {
			return Pass{}, position, err
		}
		if notes.Batches++; notes.Batches == 1 {
			notes.FirstBatchSeconds = time.Since(began).Seconds()
		}
		for _, sample := range batch {
			notes.add(sample, notes.Samples < order.Keep)
		}
		position, notes.Seconds = batch.Position(), time.Since(began).Seconds()
		if notes.Seconds-notes.FirstBatchSeconds > order.Limit.Seconds() ||
			notes.Samples >= cmp.Or(order.MostSamples, mostSamples) || notes.Batches == mostBatches {
			notes.Complete = false
			break
		}
	}
	if damaged := b.Dataset.Damaged(); len(damaged) > 0 {
		if notes.Damage = builtin.Damage(damaged); notes.Samples == 0 && options.From == nil {
			return Pass{}, position, damaged[0]
		}
	}
	return notes.Pass, position, nil
}

type notes struct {
	Pass
	// kinds gives the place in Kinds of each field, type and shape.
	kinds map[Kind]int
}

var (
	hashSeed   = maphash.MakeSeed()
	notInAName = regexp.MustCompile(`[^\w.-]`)
	// Lists differ in length, so only the first of their images is expected in every sample.
	laterInList = regexp.MustCompile(`\.[1-9]\d*$`)
)

func (n *notes) add(sample stream.Sample, keep bool) {
	number := n.Samples
	n.Samples++
	// Keys repeat from shard to shard, so the contents belong to a sample's identity.
	identity := maphash.String(hashSeed, sample.Key) + uint64(sample.StoredBytes)
	note := func(kind Kind, fingerprint uint64, extension string, content func() []byte) {
		if !laterInList.MatchString(kind.Field) {
			if _, known := n.kinds[kind]; !known {
				n.kinds[kind], n.Kinds =
					len(n.Kinds), append(n.Kinds, Kind{kind.Field, kind.Type, kind.Shape, 0, number})
			}
			n.Kinds[n.kinds[kind]].Count++
		}
		if identity += fingerprint; isLabel(kind.Field) {
			n.Hashes[kind.Field] = append(padded(n.Hashes[kind.Field], number), int64(fingerprint>>8|leastHash))
		}
		if keep {
			n.Saved[notInAName.ReplaceAllString(fmt.Sprintf("%d.%.80s.%s", number, kind.Field, extension),
				"_")] = content()
		}
	}
	for field, data := range sample.Fields {
		kind, extension := Kind{Field: field, Type: "bytes"}, "bin"
		if utf8.Valid(data) {
			extension = "txt"
		}
		note(kind, maphash.Bytes(hashSeed, data), extension, func() []byte { return data })
	}
	for field, picture := range sample.Images {
		size := picture.Bounds().Size()
		middle := fmt.Sprint(size, picture.At(size.X/2, size.Y/2), picture.At(size.X/3, size.Y/4))
		note(Kind{Field: field, Type: "image", Shape: fmt.Sprintf("%dx%d", size.Y, size.X)},
			maphash.String(hashSeed, middle), "png", func() []byte {
				var encoded bytes.Buffer
				_ = png.Encode(&encoded, picture) // an image that was decoded can be encoded
				return encoded.Bytes()
			})
	}
	n.Hashes["key"] = append(n.Hashes["key"], int64(identity>>8|leastHash))
	for field, prints := range n.Hashes {
		n.Hashes[field] = padded(prints, n.Samples)
	}
}

func padded(prints []int64, length int) []int64 {
	return append(prints, make([]int64, length-len(prints))...)
}

package stream

import (
	"context"
	"fmt"
	"image"
	"slices"
	"strings"
	"time"
)

var imageTypes = []string{"jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff"}

// A Sample is one training example. Both maps are keyed by a tar member's extension
// in lower case, a JSON key, or a Parquet column.
type Sample struct {
	// Key is the sample's name without its extensions, or its shard and "#" and its number there.
	Key    string
	Images map[string]image.Image
	// Fields holds the parts that are no images, such as a label.
	Fields map[string][]byte
	// StoredBytes is about what it takes in its file.
	StoredBytes int

	after place
}

func extension(name string) string {
	return strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])
}

func isImage(name string) bool {
	return strings.Contains(name, ".") && slices.Contains(imageTypes, extension(name))
}

func (d *Dataset) decodeBatch(ctx context.Context, records []record, options Options) (Batch, error) {
	batch, times := make(Batch, 0, len(records)), timesOf(ctx)
	for _, r := range records {
		err := ctx.Err()
		if err != nil {
			return nil, err
		}
		began := time.Now()
		if r.file.format.container == loneImage {
			data, err := d.readWhole(ctx, r.file, options.BufferSize)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", r.file.name, err)
			}
			r.fields, r.storedBytes = map[string][]byte{extension(r.file.name): data}, len(data)
			began = lap(&times.Reading, began)
		}
		sample, err := decodeRecord(r, options)
		if began = lap(&times.Decoding, began); err != nil {
			fault := &RecordError{r.file.name, r.offset, err}
			if !options.SkipDamaged {
				return nil, fault
			}
			d.damage.add(fault)
			continue
		}
		if options.Side > 0 {
			for name, decoded := range sample.Images {
				sample.Images[name] = scale(decoded, options.Side)
				recycle(decoded)
			}
			lap(&times.Scaling, began)
		}
		batch = append(batch, sample)
	}
	return batch, nil
}

func decodeRecord(r record, options Options) (sample Sample, err error) {
	sample = Sample{
		Key: r.key, Images: map[string]image.Image{}, Fields: r.fields, StoredBytes: r.storedBytes, after: r.after,
	}
	if r.line != nil {
		sample.Fields, err = fieldsOfLine(r.line)
	}
	if options.Undecoded || r.line != nil {
		return sample, err
	}
	for field, data := range r.fields {
		name := field
		if r.file.format.container == parquetShard {
			if name = strings.TrimSuffix(field, ".bytes"); !slices.Contains(r.mayBeImages, field) ||
				!startsAsImage(data) {
				continue
			}
		} else if !isImage("." + field) {
			continue
		}
		if sample.Images[name], err = decodeImage(data, options.Side); err != nil {
			return Sample{}, fmt.Errorf("cannot decode %s.%s: %w", r.key, field, err)
		}
		delete(sample.Fields, field)
	}
	return sample, nil
}

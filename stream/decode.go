package stream

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"slices"
	"strings"
	"time"

	"golang.org/x/image/draw"

	// Each of these registers a format with image.Decode.
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"

	// So does each of these.
	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// MaxPixels is the size of the largest image that is decoded.
const MaxPixels = 1 << 27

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
	batch, times := make(Batch, len(records)), timesOf(ctx)
	for i, r := range records {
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
		if batch[i], err = decodeRecord(r, options); err != nil {
			return nil, &RecordError{r.file.name, r.offset, err}
		}
		if began = lap(&times.Decoding, began); options.Side > 0 {
			for name, decoded := range batch[i].Images {
				batch[i].Images[name] = scale(decoded, options.Side)
			}
			lap(&times.Scaling, began)
		}
	}
	return batch, nil
}

func decodeRecord(r record, options Options) (sample Sample, err error) {
	sample = Sample{Key: r.key, Images: map[string]image.Image{}, Fields: r.fields, StoredBytes: r.storedBytes, after: r.after}
	if r.line != nil {
		sample.Fields, err = fieldsOfLine(r.line)
	}
	if options.Undecoded || r.line != nil {
		return sample, err
	}
	for field, data := range r.fields {
		name := field
		if r.file.format.container == parquetShard {
			if name = strings.TrimSuffix(field, ".bytes"); !slices.Contains(r.mayBeImages, field) || !startsAsImage(data) {
				continue
			}
		} else if !isImage("." + field) {
			continue
		}
		if sample.Images[name], err = decodeImage(data); err != nil {
			return Sample{}, fmt.Errorf("cannot decode %s.%s: %w", r.key, field, err)
		}
		delete(sample.Fields, field)
	}
	return sample, nil
}

func startsAsImage(data []byte) bool {
	_, _, err := image.DecodeConfig(bytes.NewReader(data))
	return err == nil
}

func decodeImage(data []byte) (image.Image, error) {
	header, kind, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if header.Width*header.Height > MaxPixels {
		return nil, fmt.Errorf("%dx%d is over the limit of %d pixels", header.Width, header.Height, MaxPixels)
	}
	var decoded image.Image
	if kind == "jpeg" {
		decoded = decodeJPEG(data, header)
	}
	if decoded == nil {
		decoded, _, err = image.Decode(bytes.NewReader(data))
	}
	return decoded, err
}

func scale(decoded image.Image, side int) image.Image {
	scaled := image.NewRGBA(image.Rect(0, 0, side, side))
	if plain, ok := decoded.(*image.RGBA); ok {
		pickPixels(scaled, plain)
		return scaled
	}
	draw.NearestNeighbor.Scale(scaled, scaled.Bounds(), decoded, decoded.Bounds(), draw.Src, nil)
	return scaled
}

// pickPixels is draw.NearestNeighbor without its division for each pixel.
func pickPixels(to, from *image.RGBA) {
	side, size := to.Rect.Dx(), from.Rect.Size()
	columns := make([]int, side)
	for x := range columns {
		columns[x] = 4 * ((2*x + 1) * size.X / (2 * side))
	}
	for y := 0; y < side && len(from.Pix) > 0; y++ {
		source, row := from.Pix[(2*y+1)*size.Y/(2*side)*from.Stride:], to.Pix[y*to.Stride:]
		for x, column := range columns {
			*(*[4]byte)(row[4*x:]) = [4]byte(source[column:])
		}
	}
}

package stream

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	// Each of these registers a format with image.Decode.
	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"
)

// MaxPixels is the size of the largest image that is decoded.
const MaxPixels = 1 << 27

var imageTypes = []string{"jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff"}

// A Sample is one training example. Both maps are keyed by file extension, in lower case.
type Sample struct {
	// Key is the sample's name without its extensions.
	Key    string
	Images map[string]image.Image
	// Fields holds the parts that are no images, such as a label.
	Fields map[string][]byte
}

func extension(name string) string {
	return strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])
}

func isImage(name string) bool {
	return strings.Contains(name, ".") && slices.Contains(imageTypes, extension(name))
}

func decodeBatch(ctx context.Context, records []record, options Options) (Batch, error) {
	batch := make(Batch, len(records))
	for i, r := range records {
		err := ctx.Err()
		if err != nil {
			return nil, err
		}
		if batch[i], err = decodeRecord(r, options); err != nil {
			return nil, fmt.Errorf("%s: %w; replace or remove this file", r.source, err)
		}
	}
	return batch, nil
}

func decodeRecord(r record, options Options) (sample Sample, err error) {
	if r.fields == nil {
		if r.fields, err = readImageFile(r.source, options.BufferSize); err != nil {
			return Sample{}, err
		}
	}
	sample = Sample{Key: r.key, Images: map[string]image.Image{}, Fields: r.fields}
	for field, data := range r.fields {
		if !isImage("." + field) {
			continue
		}
		if sample.Images[field], err = decodeImage(data, options.Side); err != nil {
			return Sample{}, fmt.Errorf("cannot decode %s.%s: %w", r.key, field, err)
		}
		delete(sample.Fields, field)
	}
	return sample, nil
}

func decodeImage(data []byte, side int) (image.Image, error) {
	header, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if header.Width*header.Height > MaxPixels {
		return nil, fmt.Errorf("%dx%d is over the limit of %d pixels", header.Width, header.Height, MaxPixels)
	}
	decoded, _, err := image.Decode(bytes.NewReader(data))
	if err != nil || side == 0 {
		return decoded, err
	}
	scaled := image.NewRGBA(image.Rect(0, 0, side, side))
	draw.NearestNeighbor.Scale(scaled, scaled.Bounds(), decoded, decoded.Bounds(), draw.Src, nil)
	return scaled, nil
}

package stream

import (
	"bytes"
	"fmt"
	"image"

	// Each of these registers a format with image.Decode.
	_ "image/gif"
	_ "image/png"

	// So does each of these.
	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
)

// MaxPixels is the size of the largest image that is decoded.
const MaxPixels = 1 << 27

func startsAsImage(data []byte) bool {
	_, _, err := image.DecodeConfig(bytes.NewReader(data))
	return err == nil
}

// decodeImage may return a smaller image than is stored, but none below side, unless that is 0.
func decodeImage(data []byte, side int) (decoded image.Image, err error) {
	err = guarded(func() error {
		header, kind, err := image.DecodeConfig(bytes.NewReader(data))
		switch {
		case err != nil:
		case header.Width*header.Height > MaxPixels:
			err = fmt.Errorf("%dx%d is over the limit of %d pixels", header.Width, header.Height, MaxPixels)
		case kind == "jpeg":
			decoded, err = decodeJPEG(data, header, side)
		case kind == "webp":
			decoded, err = decodeWebP(data, header)
		default:
			decoded, _, err = image.Decode(bytes.NewReader(data))
		}
		return err
	})
	return decoded, err
}

// guarded turns the panic of a library that met a damaged file into an error.
func guarded(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return call()
}

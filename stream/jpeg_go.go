//go:build !turbojpeg

package stream

import (
	"bytes"
	"image"

	"github.com/gen2brain/jpegn"
)

// JPEGDecoder names what decodes JPEG: by default the module jpegn. The build tag turbojpeg chooses libjpeg-turbo.
const JPEGDecoder = "Go"

func decodeQuickly(data []byte, _ image.Config, reduction int, isToBeScaled bool) image.Image {
	// The caller has another try.
	decoded, _ := jpegn.Decode(bytes.NewReader(data), &jpegn.Options{ToRGBA: isToBeScaled, ScaleDenom: reduction})
	return decoded
}

// recycle has nothing to do, since jpegn takes no buffer.
func recycle(image.Image) {}

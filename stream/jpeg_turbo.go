//go:build turbojpeg

package stream

/*
#cgo LDFLAGS: -lturbojpeg
#include <turbojpeg.h>

static int decode(unsigned char *data, unsigned long size, unsigned char *pixels, int width, int height, int flags) {
	tjhandle decoder = tjInitDecompress();
	if (!decoder) return -1;
	int status = tjDecompress2(decoder, data, size, pixels, width, 0, height, TJPF_RGBA, TJFLAG_STOPONWARNING | flags);
	tjDestroy(decoder);
	return status;
}
*/
import "C"

import "image"

// JPEGDecoder names what decodes JPEG. The build tag turbojpeg chooses libjpeg-turbo.
const JPEGDecoder = "libjpeg-turbo"

var spareDecoded imagePool

func decodeQuickly(data []byte, header image.Config, reduction int, isToBeScaled bool) image.Image {
	width, height := (header.Width+reduction-1)/reduction, (header.Height+reduction-1)/reduction
	var flags C.int
	if isToBeScaled {
		flags = C.TJFLAG_FASTUPSAMPLE
	}
	pixels := spareDecoded.get(width, height)
	if len(pixels.Pix) == 0 ||
		C.decode((*C.uchar)(&data[0]), C.ulong(len(data)), (*C.uchar)(&pixels.Pix[0]), C.int(width), C.int(height),
			flags) != 0 {
		return nil
	}
	return pixels
}

// recycle lets a later decoding overwrite the image.
func recycle(decoded image.Image) {
	if plain, ok := decoded.(*image.RGBA); ok {
		spareDecoded.Put(plain)
	}
}

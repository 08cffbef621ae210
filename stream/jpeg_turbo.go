//go:build turbojpeg

package stream

/*
#cgo LDFLAGS: -lturbojpeg
#include <turbojpeg.h>

static int decode(unsigned char *data, unsigned long size, unsigned char *pixels, int width, int height) {
	tjhandle decoder = tjInitDecompress();
	if (!decoder) return -1;
	int status = tjDecompress2(decoder, data, size, pixels, width, 0, height, TJPF_RGBA, TJFLAG_STOPONWARNING);
	tjDestroy(decoder);
	return status;
}
*/
import "C"

import "image"

// JPEGDecoder names what decodes JPEG. The build tag turbojpeg chooses libjpeg-turbo.
const JPEGDecoder = "libjpeg-turbo"

func decodeQuickly(data []byte, header image.Config, reduction int, _ bool) image.Image {
	header.Width, header.Height = (header.Width+reduction-1)/reduction, (header.Height+reduction-1)/reduction
	pixels := image.NewRGBA(image.Rect(0, 0, header.Width, header.Height))
	if len(pixels.Pix) == 0 || C.decode((*C.uchar)(&data[0]), C.ulong(len(data)), (*C.uchar)(&pixels.Pix[0]), C.int(header.Width), C.int(header.Height)) != 0 {
		return nil
	}
	return pixels
}

package stream

import (
	"bytes"
	"image"
	"image/color"
	"image/jpeg"
)

// decodeJPEG leaves to Go's own decoder what the quick one cannot read, or would not refuse: a file that was cut off.
func decodeJPEG(data []byte, header image.Config, side int) (image.Image, error) {
	const endOfImage, mostReduction = "\xff\xd9", 8
	reduction := 1
	for side > 0 && reduction < mostReduction && min(header.Width, header.Height) >= 2*reduction*side {
		reduction *= 2
	}
	isWhole := bytes.HasSuffix(data, []byte(endOfImage)) ||
		bytes.Contains(data[max(0, bytes.LastIndex(data, []byte("\xff\xda"))):], []byte(endOfImage))
	if isWhole && header.ColorModel != color.CMYKModel {
		if decoded := decodeQuickly(data, header, reduction, side > 0); decoded != nil {
			return decoded, nil
		}
	}
	return jpeg.Decode(bytes.NewReader(data))
}

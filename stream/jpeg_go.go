//go:build !turbojpeg

package stream

import "image"

// JPEGDecoder names what decodes JPEG. The build tag turbojpeg chooses libjpeg-turbo.
const JPEGDecoder = "Go"

func decodeJPEG([]byte, image.Config) image.Image { return nil }

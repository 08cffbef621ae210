package stream

import (
	"image"
	"sync"

	"golang.org/x/image/draw"
)

// spareImages holds those that Release has handed back.
var spareImages sync.Pool

// Release lets later batches reuse the memory of this one's images, which must not be used afterwards. It is optional.
func (b Batch) Release() {
	for _, sample := range b {
		for _, picture := range sample.Images {
			if plain, ok := picture.(*image.RGBA); ok && plain.Rect.Dx() == plain.Rect.Dy() {
				spareImages.Put(plain)
			}
		}
		clear(sample.Images)
	}
}

func scale(decoded image.Image, side int) image.Image {
	bounds := image.Rect(0, 0, side, side)
	scaled, _ := spareImages.Get().(*image.RGBA)
	if scaled == nil || scaled.Rect != bounds || decoded.Bounds().Empty() {
		scaled = image.NewRGBA(bounds)
	}
	if plain, ok := decoded.(*image.RGBA); ok {
		pickPixels(scaled, plain)
		return scaled
	}
	draw.NearestNeighbor.Scale(scaled, bounds, decoded, decoded.Bounds(), draw.Src, nil)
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
			*(*[4]byte)(row[4*x : 4*x+4 : 4*x+4]) = [4]byte(source[column : column+4 : column+4])
		}
	}
}

package stream

import (
	"image"
	"sync"
	"unsafe"

	"golang.org/x/image/draw"
)

// An imagePool saves allocating and clearing the pixels of each image.
type imagePool struct{ sync.Pool }

var spareScaled imagePool

// get returns an image whose pixels may have any values.
func (p *imagePool) get(width, height int) *image.RGBA {
	bounds := image.Rect(0, 0, width, height)
	spare, _ := p.Get().(*image.RGBA)
	if spare == nil || cap(spare.Pix) < 4*width*height {
		return image.NewRGBA(bounds)
	}
	return &image.RGBA{Pix: spare.Pix[:4*width*height], Stride: 4 * width, Rect: bounds}
}

// Release lets later batches reuse the memory of this one's images, which must not be used afterwards. It is optional.
func (b Batch) Release() {
	for _, sample := range b {
		for _, picture := range sample.Images {
			if plain, ok := picture.(*image.RGBA); ok {
				spareScaled.Put(plain)
			}
		}
		clear(sample.Images)
	}
}

func scale(decoded image.Image, side int) image.Image {
	scaled := spareScaled.get(side, side)
	plain, isPlain := decoded.(*image.RGBA)
	switch {
	case decoded.Bounds().Empty():
		clear(scaled.Pix)
	case isPlain:
		pickPixels(scaled, plain)
	default:
		draw.NearestNeighbor.Scale(scaled, scaled.Rect, decoded, decoded.Bounds(), draw.Src, nil)
	}
	return scaled
}

// pickPixels is draw.NearestNeighbor without its division for each pixel.
func pickPixels(to, from *image.RGBA) {
	side, size := to.Rect.Dx(), from.Rect.Size()
	columns := make([]int, side)
	for x := range columns {
		columns[x] = (2*x + 1) * size.X / (2 * side)
	}
	for y := range side {
		source, row := pixelsOf(from, (2*y+1)*size.Y/(2*side)), pixelsOf(to, y)[:len(columns)]
		for x, column := range columns {
			row[x] = source[column]
		}
	}
}

// pixelsOf returns a row as whole pixels, which are copied with fewer checks than their bytes.
func pixelsOf(picture *image.RGBA, y int) [][4]byte {
	row := picture.Pix[y*picture.Stride:][:4*picture.Rect.Dx()]
	return unsafe.Slice((*[4]byte)(row), len(row)/4)
}

package dataset

import (
	"cmp"
	"encoding/binary"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"strconv"
)

// random is the dataset of the paper by Ofeidis, Kiedanski and Tassiulas: noise, with 20 labels.
func random(count int) *Dataset {
	const samples, labels, side = 50_000, 20, 256
	d := &Dataset{Name: Random, Side: imageNetSide}
	for label := range labels {
		d.Classes = append(d.Classes, strconv.Itoa(label))
	}
	for i := range cmp.Or(count, samples) {
		d.samples = append(d.samples, sample{i % labels, strconv.Itoa(i), func() ([]byte, error) {
			var seed [32]byte
			binary.LittleEndian.PutUint64(seed[:], uint64(i))
			noise := image.NewRGBA(image.Rect(0, 0, side, side)) // JPEG ignores the fourth channel
			_, _ = rand.NewChaCha8(seed).Read(noise.Pix)
			return encode(noise, jpeg.DefaultQuality)
		}})
	}
	return d
}

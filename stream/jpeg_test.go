package stream

import (
	"bytes"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/image/draw"
)

// blurredNoise is like a photograph in its size as a JPEG. With a grain of 1 it is plain noise.
func blurredNoise(width, height, grain int) []byte {
	noise, picture :=
		image.NewRGBA(image.Rect(0, 0, width/grain, height/grain)), image.NewRGBA(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	draw.BiLinear.Scale(picture, picture.Rect, noise, noise.Rect, draw.Src, nil)
	var file bytes.Buffer
	_ = jpeg.Encode(&file, picture, nil)
	return file.Bytes()
}

func BenchmarkJPEGAgainstGosOwnDecoder(b *testing.B) {
	const side = 224
	for name, data := range map[string][]byte{
		"noise": blurredNoise(256, 256, 1), "small": blurredNoise(500, 375, 4), "large": blurredNoise(2000, 1500, 8),
	} {
		b.Run(name, func(b *testing.B) {
			var ours, gos time.Duration
			for b.Loop() {
				began := time.Now()
				decoded, err := decodeImage(data, side)
				if err != nil {
					b.Fatal(err)
				}
				spareScaled.Put(scale(decoded, side))
				recycle(decoded)
				ours, began = ours+time.Since(began), time.Now()
				decoded, _ = jpeg.Decode(bytes.NewReader(data))
				spareScaled.Put(scale(decoded, side))
				gos += time.Since(began)
			}
			b.ReportMetric(float64(b.N)/ours.Seconds(), "images/s")
			b.ReportMetric(gos.Seconds()/ours.Seconds(), "x-Go")
		})
	}
}

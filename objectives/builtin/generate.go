package builtin

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	generatedShards = 4
	imagesPerShard  = 32
	generatedSide   = 256
	// Listing each shard many times makes a long epoch from 2 MB of files.
	listings = 1000
)

// Generate writes tar shards of synthetic JPEGs into dir, and returns the paths to Open.
func Generate(dir string) ([]string, error) {
	random := rand.New(rand.NewPCG(1, 1))
	var shards []string
	for i := range generatedShards {
		name := filepath.Join(dir, fmt.Sprintf("shard-%d.tar", i))
		if err := writeShard(name, random); err != nil {
			return nil, fmt.Errorf("cannot write the generated images: %w; set TMPDIR to a folder with 10 MB free", err)
		}
		shards = append(shards, name)
	}
	return slices.Repeat(shards, listings), nil
}

func writeShard(name string, random *rand.Rand) error {
	var shard bytes.Buffer
	archive := tar.NewWriter(&shard)
	add := func(member string, data []byte) error {
		err := archive.WriteHeader(&tar.Header{Name: member, Size: int64(len(data)), Mode: 0o644})
		if err == nil {
			_, err = archive.Write(data)
		}
		return err
	}
	for i := range imagesPerShard {
		var picture bytes.Buffer
		if err := errors.Join(
			jpeg.Encode(&picture, noisyGradient(random, generatedSide), nil),
			add(fmt.Sprintf("%04d.jpg", i), picture.Bytes()),
			add(fmt.Sprintf("%04d.cls", i), []byte(strconv.Itoa(random.IntN(10)))),
		); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(name, shard.Bytes(), 0o600)
}

// noisyGradient compresses about as well as a photograph does.
func noisyGradient(random *rand.Rand, side int) image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, side, side))
	tint := random.IntN(200)
	for y := range side {
		for x := range side {
			grain := random.IntN(40)
			picture.SetRGBA(x, y,
				color.RGBA{uint8(x*192/side + grain), uint8(y*192/side + grain), uint8(tint + grain), 255})
		}
	}
	return picture
}

package stream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"slices"

	"golang.org/x/image/draw"
	"golang.org/x/image/riff"
	"golang.org/x/image/webp"
)

// decodeWebP gives an animation's first frame, as Pillow does.
func decodeWebP(data []byte, header image.Config) (image.Image, error) {
	const flagsAt, animated = 20, 2
	if len(data) <= flagsAt || string(data[12:16]) != "VP8X" || data[flagsAt]&animated == 0 {
		return decodeStill(data)
	}
	still, at, err := firstFrame(data)
	if err != nil {
		return nil, err
	}
	if size, err := webp.DecodeConfig(bytes.NewReader(still)); err != nil || size.Width > header.Width ||
		size.Height > header.Height {
		return nil, errors.New("its first frame is damaged")
	}
	frame, err := decodeStill(still)
	if err != nil {
		return nil, err
	}
	canvas := image.NewRGBA(image.Rect(0, 0, header.Width, header.Height))
	draw.Draw(canvas, frame.Bounds().Add(at), frame, image.Point{}, draw.Src)
	return canvas, nil
}

// firstFrame returns that frame as a file of its own, and its place on the canvas.
func firstFrame(data []byte) (still []byte, at image.Point, err error) {
	const frameHeader, hasAlpha = 16, 16
	_, chunks, err := riff.NewReader(bytes.NewReader(data))
	for err == nil {
		id, length, chunk, failed := chunks.Next()
		if err = failed; err != nil || string(id[:]) != "ANMF" || length < frameHeader+8 {
			continue
		}
		frame, err := readExactly(chunk, min(int64(length), int64(len(data))))
		number := func(from int) int { return int(binary.LittleEndian.Uint32(frame[from:]) & 0xffffff) }
		body := frame[frameHeader:]
		if bytes.HasPrefix(body, []byte("ALPH")) {
			body = slices.Concat([]byte("VP8X\x0a\x00\x00\x00"), []byte{hasAlpha, 0, 0, 0}, frame[6:12], body)
		}
		return slices.Concat(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(4+len(body))), []byte("WEBP"),
			body), image.Pt(2*number(0), 2*number(3)), err
	}
	return nil, at, err
}

// decodeStill widens the levels of a lossy image, since WebP has those of video and image.YCbCr those of JPEG.
func decodeStill(data []byte) (image.Image, error) {
	decoded, err := webp.Decode(bytes.NewReader(data))
	planes, isLossy := decoded.(*image.YCbCr)
	if withAlpha, ok := decoded.(*image.NYCbCrA); ok {
		planes, isLossy = &withAlpha.YCbCr, true
	}
	if isLossy {
		widen(planes.Y, 16, 219)
		widen(planes.Cb, 16, 224)
		widen(planes.Cr, 16, 224)
	}
	return decoded, err
}

func widen(plane []byte, lowest, levels int) {
	var table [256]byte
	for level := range table {
		table[level] = byte(min(255, max(0, (255*(level-lowest)+levels/2)/levels)))
	}
	for i, level := range plane {
		plane[i] = table[level]
	}
}

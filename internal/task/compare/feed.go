package compare

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"strconv"

	"github.com/feedtune/feedtune/stream"
)

// Feed is the built-in loader for its adapter. It reads a request, and writes one pass:
// for each batch its length and labels as int64, and then its images as RGB.
func Feed(ctx context.Context, in io.Reader, out io.Writer) error {
	var request struct {
		Shards  []string
		Classes []int
		Options stream.Options
	}
	if err := json.NewDecoder(in).Decode(&request); err != nil || request.Options.Side <= 0 {
		return errors.New("feed serves the adapter of `feedtune compare`; run that")
	}
	if request.Classes != nil {
		request.Options.Only = &stream.Filter{Field: "cls"}
		for _, class := range request.Classes {
			request.Options.Only.Values = append(request.Options.Only.Values, strconv.Itoa(class))
		}
	}
	dataset, err := stream.Opener{}.Open(ctx, request.Shards...)
	if err != nil {
		return err
	}
	defer dataset.Close()
	pipe := bufio.NewWriterSize(out, 1<<20)
	for batch, err := range dataset.Batches(ctx, request.Options) {
		if err == nil {
			err = writeBatch(pipe, batch)
		}
		if err != nil {
			return err
		}
		batch.Release()
	}
	return nil
}

func writeBatch(pipe *bufio.Writer, batch stream.Batch) error {
	numbers := []int64{int64(len(batch))}
	for _, sample := range batch {
		label, err := strconv.ParseInt(string(sample.Fields["cls"]), 10, 64)
		if err != nil || sample.Images["jpg"] == nil {
			return fmt.Errorf("%s lacks its image or its label; delete the folder of its shard", sample.Key)
		}
		numbers = append(numbers, label)
	}
	_ = binary.Write(pipe, binary.NativeEndian, numbers) // Flush reports the first error
	for _, sample := range batch {
		_, _ = pipe.Write(withoutAlpha(sample.Images["jpg"].(*image.RGBA).Pix))
	}
	return pipe.Flush()
}

// withoutAlpha works in place.
func withoutAlpha(pixels []byte) []byte {
	count := len(pixels) / 4
	from, to := pixels, pixels
	for ; len(from) >= 8 && len(to) >= 8; from, to = from[8:], to[6:] {
		pair := binary.LittleEndian.Uint64(from)
		binary.LittleEndian.PutUint64(to, pair&0xffffff|pair>>32<<24)
	}
	copy(to, from)
	return pixels[:3*count]
}

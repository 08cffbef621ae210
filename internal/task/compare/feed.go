package compare

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/feedtune/feedtune/stream"
)

// Feed is the built-in loader for its adapter. It reads a request, and makes one pass. Each batch's images go
// as RGB into the next slot of a shared file, and then its length and labels to out, as int64.
// A slot is used again only after a byte from in.
func Feed(ctx context.Context, in io.Reader, out io.Writer) error {
	var request struct {
		Shards            []string
		Classes           []int
		Options           stream.Options
		Descriptor, Slots int
	}
	if err := json.NewDecoder(in).Decode(&request); err != nil || min(request.Options.Side, request.Slots) <= 0 {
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
	slotBytes := request.Options.BatchSize * request.Options.Side * request.Options.Side * 3
	slots, err := unix.Mmap(request.Descriptor, 0, request.Slots*slotBytes, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_SHARED)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(slots) }()
	sent := 0
	for batch, err := range dataset.Batches(ctx, request.Options) {
		if err == nil && sent >= request.Slots {
			_, err = io.ReadFull(in, make([]byte, 1))
		}
		if err == nil {
			err = writeBatch(out, slots[sent%request.Slots*slotBytes:][:slotBytes], batch)
		}
		if err != nil {
			return err
		}
		sent++
		batch.Release()
	}
	return nil
}

func writeBatch(out io.Writer, slot []byte, batch stream.Batch) error {
	numbers := []int64{int64(len(batch))}
	for _, sample := range batch {
		label, err := strconv.ParseInt(string(sample.Fields["cls"]), 10, 64)
		if err != nil || sample.Images["jpg"] == nil {
			return fmt.Errorf("%s lacks its image or its label; delete the folder of its shard", sample.Key)
		}
		numbers = append(numbers, label)
		slot = copyRGB(slot, sample.Images["jpg"].(*image.RGBA).Pix)
	}
	return binary.Write(out, binary.NativeEndian, numbers)
}

// copyRGB leaves out the alpha channel, and returns the rest of to.
func copyRGB(to, from []byte) []byte {
	groups := len(from) / 16
	for i := range groups {
		in, out := (*[16]byte)(from[16*i:]), (*[12]byte)(to[12*i:])
		a, b := binary.LittleEndian.Uint64(in[:8]), binary.LittleEndian.Uint64(in[8:])
		binary.LittleEndian.PutUint64(out[:8], a&0xffffff|a>>8&0xffffff000000|b<<48)
		binary.LittleEndian.PutUint32(out[8:], uint32(b>>16&0xff|b>>24&0xffffff00))
	}
	from, to = from[16*groups:], to[12*groups:]
	for ; len(from) > 0; from, to = from[4:], to[3:] {
		copy(to, from[:3])
	}
	return to
}

package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
	"golang.org/x/text/encoding/charmap"

	"github.com/feedtune/feedtune/internal/base/textfile"
)

const (
	cifarSide  = 32
	cifarPlane = cifarSide * cifarSide
	cifarBytes = 3 * cifarPlane
)

// cifar10 reads the training batches of the Python or the binary version.
func cifar10(root string) (*Dataset, error) {
	d := &Dataset{
		Name: CIFAR10, Side: cifarSide,
		Classes: strings.Fields("airplane automobile bird cat deer dog frog horse ship truck"),
	}
	for _, folder := range []string{".", "cifar-10-batches-py", "cifar-10-batches-bin"} {
		for n := 1; n <= 5; n++ {
			for _, extension := range []string{"", ".bin"} {
				path, _ := filepath.Abs(filepath.Join(root, folder, fmt.Sprint("data_batch_", n, extension)))
				if version, err := versionOf(path); err == nil {
					if err := d.addCIFARBatch(path, version); err != nil {
						return nil, fmt.Errorf("%s is no batch of CIFAR-10: %w; unpack it again", path, err)
					}
				}
			}
		}
		if len(d.samples) > 0 {
			return d, nil
		}
	}
	return nil, fmt.Errorf("%s has no data_batch_1 or data_batch_1.bin; unpack CIFAR-10, and give --from the folder "+
		"cifar-10-batches-py or cifar-10-batches-bin", root)
}

func (d *Dataset) addCIFARBatch(path, version string) error {
	data, err := textfile.ReadBytes(path, 128<<20)
	if err != nil {
		return err
	}
	if filepath.Ext(path) != ".bin" {
		if data, err = unpickleBatch(data); err != nil {
			return err
		}
	}
	if len(data) == 0 || len(data)%(1+cifarBytes) != 0 {
		return errors.New("it ends within an image")
	}
	for record := range slices.Chunk(data, 1+cifarBytes) {
		if int(record[0]) >= len(d.Classes) {
			return fmt.Errorf("it has the label %d", record[0])
		}
		d.samples = append(d.samples, sample{int(record[0]), fmt.Sprint(version, " ", len(d.samples)),
			func() ([]byte, error) {
				picture := image.NewRGBA(image.Rect(0, 0, cifarSide, cifarSide))
				for i, value := range record[1:] {
					picture.Pix[i%cifarPlane*4+i/cifarPlane] = value
				}
				return encode(picture, closeQuality)
			}})
	}
	return nil
}

// unpickleBatch returns the records of the binary version: a label, and the planes. It runs nothing that the file
// names.
func unpickleBatch(data []byte) (records []byte, err error) {
	defer func() {
		if recover() != nil { // the unpickler trusts its input
			err = errors.New("it is no whole pickle")
		}
	}()
	var pixels []byte
	unpickler := pickle.NewUnpickler(bytes.NewReader(data))
	unpickler.FindClass = func(module, _ string) (any, error) { return &standIn{&pixels, module == "_codecs"}, nil }
	loaded, err := unpickler.Load()
	batch, isDict := loaded.(*types.Dict)
	if err != nil || !isDict {
		return nil, errors.New("it is no pickled dictionary")
	}
	for _, key := range []any{"labels", []byte("labels")} {
		value, _ := batch.Get(key)
		if labels, ok := value.(*types.List); ok && labels.Len()*cifarBytes == len(pixels) {
			for i, label := range *labels {
				records = append(append(records, byte(label.(int))), pixels[i*cifarBytes:(i+1)*cifarBytes]...)
			}
			return records, nil
		}
	}
	return nil, errors.New("it lacks a label for each image of 32 x 32")
}

// A standIn takes the place of NumPy's classes, and keeps the longest bytes that they are given.
type standIn struct {
	longest *[]byte
	// isEncode marks the function by which Python 3 writes bytes in protocol 2.
	isEncode bool
}

func (s *standIn) Call(arguments ...any) (any, error) {
	if s.isEncode {
		return charmap.ISO8859_1.NewEncoder().Bytes([]byte(arguments[0].(string)))
	}
	return s, s.PySetState(types.NewTupleFromSlice(arguments))
}

func (s *standIn) PySetState(state any) error {
	for _, part := range *state.(*types.Tuple) {
		var data []byte
		switch part := part.(type) {
		case string:
			data = []byte(part)
		case []byte:
			data = part
		case *types.ByteArray:
			data = *part
		}
		if len(data) > len(*s.longest) {
			*s.longest = data
		}
	}
	return nil
}

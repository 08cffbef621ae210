package dataset

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/stream" // which registers the image formats
)

var imageExtensions = []string{".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"}

// imageFolder takes each folder in root as a class. Images that lie in root itself are one more.
func imageFolder(root string) (*Dataset, error) {
	root, _ = filepath.Abs(root)
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, fmt.Errorf("--dataset: %w; give %s, %s, %s, or a folder with a folder of images for each class",
			err, Random, CIFAR10, COCO)
	}
	d := &Dataset{Name: filepath.Base(root), Side: imageNetSide}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		top, class := filepath.Join(root, entry.Name()), d.Name
		if info, err := os.Stat(top); err == nil && info.IsDir() {
			top, class = top+string(filepath.Separator), entry.Name() // the slash follows a link
		}
		if err := d.addImages(top, class); err != nil {
			return nil, fmt.Errorf("--dataset: %w; fix or remove it", err)
		}
	}
	if len(d.samples) == 0 {
		return nil,
			fmt.Errorf("%s holds no images (%s); for CIFAR-10 or COCO, give --dataset its name and --from this folder",
				root, strings.Join(imageExtensions, " "))
	}
	return d, nil
}

func (d *Dataset) addImages(top, class string) error {
	label := slices.Index(d.Classes, class)
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return filepath.SkipDir
		case strings.HasPrefix(entry.Name(), ".") || entry.IsDir() ||
			!slices.Contains(imageExtensions, strings.ToLower(filepath.Ext(path))):
			return nil
		case label < 0:
			label, d.Classes = len(d.Classes), append(d.Classes, class)
		}
		return d.addFile(path, label)
	})
}

func (d *Dataset) addFile(path string, label int) error {
	version, err := versionOf(path)
	d.samples = append(d.samples, sample{label, version, func() ([]byte, error) {
		data, err := asJPEG(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the image %s: %w; replace or remove it", path, err)
		}
		return data, nil
	}})
	return err
}

// asJPEG keeps a file that every library can decode as it is.
func asJPEG(path string) ([]byte, error) {
	data, err := textfile.ReadBytes(path, stream.MaxFieldBytes)
	if err != nil {
		return nil, err
	}
	header, kind, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case err != nil:
		return nil, err
	case header.Width*header.Height > stream.MaxPixels:
		return nil, fmt.Errorf("it is over the limit of %d pixels", stream.MaxPixels)
	case kind == "jpeg" && header.ColorModel != color.CMYKModel:
		return data, nil
	}
	picture, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return encode(picture, closeQuality)
}

// Package dataset turns a labelled set of images into what every compared library
// starts from: one JPEG for each sample, and a list of their labels.
package dataset

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
)

// The names of the datasets. Anything else is an image folder.
const (
	Random  = "random"
	CIFAR10 = "cifar10"
	COCO    = "coco"
)

// MaxSamples is the size of the largest dataset.
const MaxSamples = 20_000_000

// A Dataset has been listed, and nothing of it has been written.
type Dataset struct {
	Name    string
	Classes []string
	// Side is the usual size to scale its images to.
	Side int
	// Key changes when its samples do.
	Key string

	samples []sample
}

type sample struct {
	label int
	// version tells it from other samples, and from its own earlier states.
	version string
	jpeg    func() ([]byte, error)
}

const imageNetSide = 224

// Open lists the named dataset. from is the folder of a published one, and count, if above 0, picks so many samples.
func Open(name, from string, count int) (d *Dataset, err error) {
	known := strings.ReplaceAll(strings.ToLower(name), "-", "")
	switch isPublished := known == CIFAR10 || known == COCO; {
	case count < 0 || count > MaxSamples:
		return nil, fmt.Errorf("--samples takes 1 to %d", MaxSamples)
	case isPublished && from == "":
		return nil, fmt.Errorf("feedtune downloads no dataset; unpack %s, and name its folder with --from", known)
	case !isPublished && from != "":
		return nil, errors.New("--from is for cifar10 and coco; give a folder of your own as --dataset DIR")
	case known == Random:
		d = random(count)
	case known == CIFAR10:
		d, err = cifar10(from)
	case known == COCO:
		d, err = coco(from)
	default:
		d, err = imageFolder(name)
	}
	if err != nil {
		return nil, err
	}
	// Mixed once, so that a subset and each shard hold all classes.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(d.samples), func(i, j int) {
		d.samples[i], d.samples[j] = d.samples[j], d.samples[i]
	})
	if count > 0 {
		d.samples = d.samples[:min(count, len(d.samples))]
	}
	digest := sha256.New()
	for _, s := range d.samples {
		fmt.Fprintln(digest, s.label, s.version)
	}
	d.Key = fmt.Sprintf("%d-%.5x", len(d.samples), digest.Sum(nil))
	return d, nil
}

// Len returns the number of samples.
func (d *Dataset) Len() int { return len(d.samples) }

// Labels turns the names or numbers of classes into labels. Without any it returns the first two that have samples.
func (d *Dataset) Labels(classes []string) (labels []int, err error) {
	present := map[int]bool{}
	for _, s := range d.samples {
		present[s.label] = true
	}
	for label := 0; len(classes) == 0 && label < len(d.Classes) && len(labels) < 2; label++ {
		if present[label] {
			labels = append(labels, label)
		}
	}
	for _, class := range classes {
		label := slices.IndexFunc(d.Classes, func(name string) bool {
			return strings.EqualFold(name, strings.TrimSpace(class))
		})
		if number, err := strconv.Atoi(class); label < 0 && err == nil {
			label = number
		}
		if !present[label] {
			return nil,
				fmt.Errorf("--classes: no sample is of the class %q; give names or numbers from 0, among: %.300s",
					class, strings.Join(d.Classes, ", "))
		}
		labels = append(labels, label)
	}
	return labels, nil
}

// SampleBytes estimates a sample's size from the first few.
func (d *Dataset) SampleBytes() (int64, error) {
	first, total := d.samples[:min(32, len(d.samples))], 0
	for _, s := range first {
		data, err := s.jpeg()
		if err != nil {
			return 0, err
		}
		total += len(data)
	}
	return int64(total / len(first)), nil
}

// closeQuality is for images that come in another format.
const closeQuality = 95

func encode(picture image.Image, quality int) ([]byte, error) {
	var data bytes.Buffer
	err := jpeg.Encode(&data, picture, &jpeg.Options{Quality: quality})
	return data.Bytes(), err
}

func versionOf(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(path, info.Size(), info.ModTime().UnixNano()), nil
}

// Count returns how many samples have one of the labels. With none, that is all.
func (d *Dataset) Count(labels []int) (count int) {
	for _, s := range d.samples {
		if labels == nil || slices.Contains(labels, s.label) {
			count++
		}
	}
	return count
}

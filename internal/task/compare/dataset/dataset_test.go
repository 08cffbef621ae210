package dataset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image/color"
	"image/jpeg"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestThePublishedLayouts(t *testing.T) {
	root := t.TempDir()
	generate := exec.CommandContext(t.Context(), testenv.Python(t),
		testenv.Path("internal/task/compare/dataset/testdata/layouts.py"))
	generate.Dir = root
	if output, err := generate.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for folder, name := range map[string]string{
		"python2": "CIFAR-10", "protocol2": CIFAR10, "protocol4": CIFAR10, "protocol5": CIFAR10, "binary": CIFAR10,
		"coco": COCO,
	} {
		d, err := Open(name, filepath.Join(root, folder), 0)
		if err != nil {
			t.Fatal(folder, err)
		}
		dir, labels := t.TempDir(), []int{}
		err = d.Write(t.Context(), dir, func(int) {})
		text, _ := os.ReadFile(filepath.Join(dir, labelsFile))
		if err := errors.Join(err, json.Unmarshal(text, &labels)); err != nil ||
			!slices.Equal(slices.Sorted(slices.Values(labels)), []int{0, 0, 3, 3, 3, 3, 9, 9}) {
			t.Fatal(folder, labels, err)
		}
		for i, label := range labels {
			file, _ := os.Open(fmt.Sprintf("%s/0000/%08d.jpg", dir, i))
			picture, err := jpeg.Decode(file)
			if _ = file.Close(); err != nil || picture.ColorModel() == color.CMYKModel {
				t.Fatal(folder, err)
			}
			if red, green, _, _ := picture.At(9, 9).RGBA(); (int(red>>8)+10)/20 != label || green>>8 > 9 {
				t.Errorf("%s: sample %d has the label %d and the colour %v", folder, i, label, picture.At(9, 9))
			}
		}
	}
	for _, c := range [][3]string{
		{CIFAR10, "cut", "unpack it again"}, {CIFAR10, "cut-binary", "ends within an image"},
		{CIFAR10, "coco", "has no data_batch_1"},
		{COCO, "binary", "has no train2017"}, {COCO, "holes", "image that is missing"},
	} {
		if _, err := Open(c[0], filepath.Join(root, c[1]), 0); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%v: %v", c, err)
		}
	}
}

func TestAnInterruptedWriteGoesOnWhereItWas(t *testing.T) {
	d, _ := Open(Random, "", 24)
	dir, made := t.TempDir(), make([]int, 24)
	for i, s := range d.samples {
		d.samples[i].jpeg = func() ([]byte, error) {
			made[i]++
			return s.jpeg()
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := d.Write(ctx, dir, func(n int) {
		if n == 10 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || IsWritten(dir) || made[23] > 0 {
		t.Fatal(err, made)
	}
	if err := d.Write(t.Context(), dir, func(int) {}); err != nil || !IsWritten(dir) || slices.Min(made) != 1 ||
		slices.Max(made) != 1 {
		t.Fatal(err, made)
	}
}

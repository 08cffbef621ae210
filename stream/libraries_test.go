package stream

import (
	"encoding/json"
	"fmt"
	"image"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestEachGivesWhatTheUsualLibraryGives(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "testdata/libraries.py", dir)
	var complaints strings.Builder
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "HF_HUB_OFFLINE=1", "HF_HOME="+t.TempDir()), &complaints
	var read struct {
		Tables                 map[string][]map[string]any
		Images                 []string
		Members                map[string]map[string]string
		Patterns, Repositories map[string][]string
	}
	if output, err := cmd.Output(); err != nil || json.Unmarshal(output, &read) != nil || len(read.Tables) == 0 {
		t.Fatalf("%v: %s", err, &complaints)
	}
	t.Run("Parquet", func(t *testing.T) {
		for path, rows := range read.Tables {
			compareRows(t, path, rows)
		}
	})
	t.Run("Pillow", func(t *testing.T) {
		for _, path := range read.Images {
			comparePixels(t, path, 0)
			comparePixels(t, path, 32)
		}
	})
	t.Run("WebDataset", func(t *testing.T) {
		samples, err := samplesIn(t, Options{}, dir+"/members.tar")
		for _, sample := range samples {
			if fmt.Sprintf("%s", sample.Fields) != fmt.Sprint(read.Members[sample.Key]) {
				t.Errorf("%s has %s", sample.Key, sample.Fields)
			}
		}
		if err != nil || len(samples) != len(read.Members) {
			t.Errorf("%d samples for %v: %v", len(samples), read.Members, err)
		}
	})
	t.Run("datasets", func(t *testing.T) {
		h := startHub(t)
		h.commits["c1"] = filesUnder(dir + "/tree")
		for pattern, want := range read.Patterns {
			compareFiles(t, dir+"/tree/"+pattern, dir+"/tree/", want)
			compareFiles(t, "hf://datasets/org/set/"+pattern, dir+"/tree/", want)
		}
		for name, want := range read.Repositories {
			h.commits["c1"] = filesUnder(dir + "/" + name)
			compareFiles(t, "hf://datasets/org/set", dir+"/"+name+"/", want)
		}
	})
}

func compareRows(t *testing.T, path string, rows []map[string]any) {
	samples, err := samplesIn(t, Options{Workers: 2, BufferSize: 700}, path)
	if err != nil || len(samples) != len(rows) {
		t.Errorf("%s: %d samples, and %v", path, len(samples), err)
		return
	}
	for i, sample := range samples {
		got := map[string]any{}
		for name, text := range sample.Fields {
			var value any = string(text)
			_ = json.Unmarshal(text, &value) // text stays
			got[name] = value
		}
		for name, picture := range sample.Images {
			got[name] = float64(picture.Bounds().Dx())
		}
		if !reflect.DeepEqual(got, rows[i]) {
			t.Errorf("%s:\n got %v\nwant %v", sample.Key, got, rows[i])
			return
		}
	}
}

// comparePixels holds the tolerance that docs/reference/targets.md states.
func comparePixels(t *testing.T, path string, side int) {
	samples, err := samplesIn(t, Options{Side: side}, path)
	want, _ := os.ReadFile(fmt.Sprint(path, ".", side))
	if err != nil {
		t.Error(err)
		return
	}
	picture := samples[0].Images[extension(path)]
	size, sum := picture.Bounds().Size(), 0.0
	if 3*size.X*size.Y != len(want) {
		t.Fatalf("%s is %v", path, size)
	}
	for i, level := range want {
		sum += math.Abs(levelAt(picture, i/3%size.X, i/3/size.X, i%3) - float64(level))
	}
	mean, allowed := sum/float64(len(want)), 2.0
	if side > 0 {
		allowed = 6
	}
	if extension(path) == "png" || strings.Contains(path, "lossless") {
		allowed = 0
	}
	if mean > allowed {
		t.Errorf("%s at side %d is off by %.2f levels on average", filepath.Base(path), side, mean)
	}
}

func levelAt(picture image.Image, x, y, channel int) float64 {
	r, g, b, _ := picture.At(x, y).RGBA()
	return float64([]uint32{r, g, b}[channel] >> 8)
}

func filesUnder(dir string) map[string][]byte {
	files := map[string][]byte{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			files[name] = content
		}
		return nil
	})
	return files
}

func compareFiles(t *testing.T, source, root string, want []string) {
	dataset, err := Open(source)
	if err != nil {
		t.Error(err)
		return
	}
	defer dataset.Close()
	var got []string
	for _, file := range dataset.Files() {
		got = append(got, strings.Replace(file.Name, "hf://datasets/org/set@c1/", root, 1))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s gives %v, and datasets %v", source, got, want)
	}
}

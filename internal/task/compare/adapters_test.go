package compare

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/task/compare/dataset"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "feed" { // the built-in loader's adapter starts this program
		if err := Feed(context.Background(), os.Stdin, os.Stdout); err != nil {
			panic(err)
		}
		return
	}
	os.Exit(m.Run())
}

const pictures = 100

func colours(t *testing.T) *dataset.Dataset {
	root := t.TempDir()
	for n := range pictures {
		picture := image.NewRGBA(image.Rect(0, 0, 40, 24+n%2*30))
		draw.Draw(picture, picture.Rect, image.NewUniform(color.RGBA{uint8(n / 10 * 24), uint8(n % 10 * 24), 0, 255}),
			image.Point{}, draw.Src)
		var data bytes.Buffer
		path := filepath.Join(root, fmt.Sprint("class ", n%3), fmt.Sprint(n, ".PNG"))
		if err := errors.Join(png.Encode(&data, picture), os.MkdirAll(filepath.Dir(path), 0o700),
			os.WriteFile(path, data.Bytes(), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	data, err := dataset.Open(root, "", 0)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// deliversEachSampleOnce runs each library in those of the modes that it has.
func deliversEachSampleOnce(t *testing.T, libraries []*Library, modes ...string) {
	data, root := colours(t), filepath.Join(t.TempDir(), "it's a cache")
	testenv.StartS3(t, "bucket")
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_ENDPOINT", "http://127.0.0.1:9/hub")
	for _, l := range libraries {
		t.Run(l.Name, func(t *testing.T) {
			var cases []map[string]any
			for _, mode := range slices.DeleteFunc(slices.Clone(modes), func(mode string) bool {
				return !slices.Contains(l.Modes, mode)
			}) {
				w := &Workspace{
					Dataset: data, BatchSize: 8, Say: t.Logf, Conditions: Conditions{Modes: []string{mode}, Side: 16},
				}
				if mode == S3 {
					w.Conditions.Bucket = "s3://bucket/some/prefix"
				}
				defer w.Close()
				if err := errors.Join(w.Conditions.Complete(), w.Open(t.Context(), root, libraries),
					w.WriteSamples(t.Context())); err != nil {
					t.Fatal(err)
				}
				conversion, err := w.Convert(t.Context(), l)
				factory, factoryErr := w.Factory(t.Context(), l)
				if err := errors.Join(err, factoryErr, w.lock.Close()); err != nil ||
					conversion.Cached != (len(cases) > 0) || (conversion.Bytes > 0) != l.writes() {
					t.Fatalf("%+v: %v", conversion, err)
				}
				var want []int
				for n := range pictures {
					if mode != Filter || n%3 < 2 {
						want = append(want, n)
					}
				}
				cases = append(cases,
					map[string]any{"Mode": mode, "Factory": factory, "Ranks": w.Conditions.Ranks, "Want": want})
			}
			text, _ := json.Marshal(cases)
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
			defer cancel()
			check := exec.CommandContext(ctx, l.Python, "testdata/once.py", string(text))
			check.WaitDelay = time.Second
			if output, err := check.CombinedOutput(); err != nil ||
				strings.Count(string(output), " holds\n") != len(cases) {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}

func TestAFewAdaptersDeliverEachSampleOnce(t *testing.T) {
	libraries, err := Libraries([]string{"pytorch", "webdataset", "builtin"})
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range libraries {
		l.Python = testenv.Python(t)
	}
	deliversEachSampleOnce(t, libraries, Local, Remote, S3, Filter)
}

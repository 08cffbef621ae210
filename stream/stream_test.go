package stream

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func picture(width int) []byte {
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 1))); err != nil {
		panic(err)
	}
	return data.Bytes()
}

// shard takes names and contents in turn.
func shard(members ...string) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for pair := range slices.Chunk(members, 2) {
		_ = archive.WriteHeader(&tar.Header{Name: pair[0], Size: int64(len(pair[1]))})
		_, _ = archive.Write([]byte(pair[1]))
	}
	_ = archive.Close()
	return data.Bytes()
}

func folder(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// mixed holds images whose widths are 1 to 30, in every kind of place.
func mixed(t *testing.T) *Dataset {
	members := func(from, to int) (all []string) {
		for width := from; width <= to; width++ {
			all = append(all, fmt.Sprintf("d.x/%d.left.PNG", width), string(picture(width)),
				fmt.Sprintf("d.x/%d.cls", width), fmt.Sprint(width))
		}
		return append(all, "d.x/._1.png", "not an image")
	}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(shard(members(11, 20)...))
	_ = zipper.Close()
	files := map[string][]byte{
		"a.tar": shard(members(1, 10)...), "sub/b.TGZ": zipped.Bytes(), "notes.txt": nil, "._x.png": nil,
	}
	for width := 21; width <= 30; width++ {
		files[fmt.Sprintf("cats/%d.Png", width)] = picture(width)
	}
	dir := folder(t, files)
	if err := errors.Join(os.Symlink(dir, dir+"/sub/loop"), os.Symlink("gone", dir+"/dangling.png")); err != nil {
		t.Fatal(err)
	}
	dataset, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return dataset
}

func widths(t interface{ Fatalf(string, ...any) }, dataset *Dataset, options Options) []int {
	var all []int
	for batch, err := range dataset.Batches(context.Background(), options) {
		if err != nil || len(batch) != min(options.BatchSize, 30-len(all)) {
			t.Fatalf("a batch of %d after %d samples, error %v", len(batch), len(all), err)
		}
		for _, sample := range batch {
			for _, decoded := range sample.Images {
				all = append(all, decoded.Bounds().Dx())
			}
			if label, has := sample.Fields["cls"]; has && string(label) != fmt.Sprint(all[len(all)-1]) {
				t.Fatalf("%s has the label %s", sample.Key, label)
			}
		}
	}
	return all
}

func TestEverySampleArrivesOnceInAnOrderThatOnlyTheSeedSets(t *testing.T) {
	defer goleak.VerifyNone(t)
	dataset := mixed(t)
	rapid.Check(t, func(t *rapid.T) {
		options := Options{
			Workers: rapid.IntRange(0, 9).Draw(t, "workers"), Prefetch: rapid.IntRange(1, 4).Draw(t, "prefetch"),
			BatchSize: rapid.IntRange(1, 40).Draw(t, "batch"), BufferSize: rapid.IntRange(1, 5000).Draw(t, "buffer"),
			Seed: rapid.Uint64().Draw(t, "seed"),
		}
		got := widths(t, dataset, options)
		if want := widths(t, dataset, Options{BatchSize: 30, Seed: options.Seed}); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if distinct := slices.Compact(slices.Sorted(slices.Values(got))); len(got) != 30 || len(distinct) != 30 {
			t.Fatalf("got %v", got)
		}
	})
	if slices.Equal(widths(t, dataset, Options{BatchSize: 1, Seed: 1}),
		widths(t, dataset, Options{BatchSize: 1, Seed: 2})) {
		t.Error("two seeds gave one order")
	}
}

func TestWorkersAndPrefetchBoundTheBatchesInFlight(t *testing.T) {
	for _, options := range []Options{{Workers: 1, Prefetch: 1}, {Workers: 3, Prefetch: 1}, {Workers: 3, Prefetch: 4}} {
		synctest.Test(t, func(t *testing.T) {
			started := 0
			endless := func(yield func(*job) bool) {
				for yield(&job{}) {
					started++
				}
			}
			for range inParallel(t.Context(), endless, options) {
				synctest.Wait()
				if ahead := started - 1; ahead != options.Workers*options.Prefetch {
					t.Errorf("%+v: %d batches are ahead of the consumer", options, ahead)
				}
				break
			}
		})
	}
}

func TestBufferSizeSetsTheNumberOfReads(t *testing.T) {
	dataset, _ := Open(folder(t, map[string][]byte{"a.tar": shard("1.bin", strings.Repeat("x", 1<<20))}))
	readCalls := func() (calls int) {
		text, _ := os.ReadFile("/proc/self/io")
		_, after, _ := strings.Cut(string(text), "syscr:")
		_, _ = fmt.Sscan(after, &calls)
		return calls
	}
	for size, want := range map[int]int{1 << 10: 1024, 1 << 16: 16} {
		before := readCalls()
		for _, err := range dataset.Batches(t.Context(), Options{BufferSize: size}) {
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := readCalls() - before; got < want || got > want+12 {
			t.Errorf("1 MiB through a buffer of %d took %d reads", size, got)
		}
	}
}

func TestLeavingEarlyAndCancellingLeaveNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t)
	dataset := mixed(t)
	for batch := range dataset.Batches(t.Context(), Options{Workers: 4, BatchSize: 1, Side: 7}) {
		for _, scaled := range batch[0].Images {
			if scaled.Bounds() != image.Rect(0, 0, 7, 7) {
				t.Errorf("scaled to %v", scaled.Bounds())
			}
		}
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range dataset.Batches(ctx, Options{Workers: 2, BatchSize: 1}) {
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("a cancelled pass ended with %v", last)
	}
}

func TestBadDataIsNamed(t *testing.T) {
	defer goleak.VerifyNone(t)
	whole := shard("7.png", string(picture(1)), "8.bin", strings.Repeat("x", 5000))
	for want, files := range map[string]map[string][]byte{
		"holds no images":              {"readme.md": nil},
		"a.tar: cannot decode 7.jpg":   {"a.tar": shard("7.jpg", "junk")},
		"a.tar: 8.bin: unexpected EOF": {"a.tar": whole[:3000]},
		"b.png: cannot decode":         {"b.png": nil},
		"over the limit":               {"c.gif": []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00")},
	} {
		dataset, err := Open(folder(t, files))
		if err == nil {
			for _, err = range dataset.Batches(t.Context(), Options{Workers: 2}) { //nolint:revive // for its error
			}
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFilterSparesTheOthersTheirDecoding(t *testing.T) {
	dataset, err := Open(
		folder(t, map[string][]byte{"a.tar": shard("1.cls", "7", "1.txt", "kept", "2.cls", "8", "2.jpg", "no image")}),
		filepath.Join(folder(t,
			map[string][]byte{"b.jsonl": []byte(`{"cls": 8}` + "\n" + `{"cls": 7, "txt": "kept"}`)}), "b.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for batch, err := range dataset.Batches(t.Context(), Options{Only: &Filter{"cls", []string{"7"}}}) {
		if err != nil || len(batch) != 2 || string(batch[0].Fields["txt"]) != "kept" ||
			string(batch[1].Fields["txt"]) != "kept" {
			t.Errorf("%+v, %v", batch, err)
		}
		return
	}
	t.Error("nothing arrived")
}

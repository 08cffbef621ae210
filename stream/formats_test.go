package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/draw"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func samplesIn(t testing.TB, options Options, sources ...string) (all []Sample, err error) {
	dataset, err := Open(sources...)
	if err != nil {
		return nil, err
	}
	defer dataset.Close()
	for batch, err := range dataset.Batches(t.Context(), options) {
		if all = append(all, batch...); err != nil {
			return all, err
		}
	}
	return all, nil
}

func TestParquetAsTheHubWritesIt(t *testing.T) {
	const program = `
import datasets, pyarrow, pyarrow.parquet, sys
from PIL import Image
table = datasets.Dataset.from_dict({
    "image": [Image.new("RGB", (n + 1, 2)) for n in range(30)], "blob": [b"\xff\x00"] * 30, "text": ["BM é"] * 30,
    "label": [None, *range(1, 30)], "score": [0.1] * 30, "tokens": [[], *[[n, 2] for n in range(1, 30)]],
    "words": [["a", '"']] * 30,
}).data.table.append_column("big", pyarrow.array([2**63] * 30, pyarrow.uint64()))
for codec in ("snappy", "zstd", "gzip"):
    pyarrow.parquet.write_table(table, f"{sys.argv[1]}/{codec}.parquet", row_group_size=8,
        compression=codec, write_page_index=True)`
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "-c", program, dir)
	cmd.Env = append(cmd.Environ(), "HF_HUB_OFFLINE=1")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	samples, err := samplesIn(t, Options{Workers: 2, BufferSize: 700}, dir)
	if err != nil || len(samples) != 90 {
		t.Fatalf("%d samples, and %v", len(samples), err)
	}
	for i, sample := range samples {
		n := i % 30
		want := fmt.Sprintf(`map[big:9223372036854775808 blob:%s label:%d score:0.1 text:BM é tokens:[%[2]d,2] `+
			`words:["a","\""]]`, "\xff\x00", n)
		if n == 0 {
			want = strings.NewReplacer("label:0 ", "", "[0,2]", "[]").Replace(want)
		}
		if got := fmt.Sprintf("%s", sample.Fields); got != want || sample.Images["image"].Bounds().Dx() != n+1 {
			t.Fatalf("%s: got %q, want %q", sample.Key, got, want)
		}
	}
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	samples, err := samplesIn(t, Options{},
		folder(t, map[string][]byte{
			"A.JSONL": []byte("\ufeff{\"t\": \"a\\né\", \"n\": [1, 2]}\r\n\r\n  \n{\"t\":\"NaN\", \"n\": -Infinity}"),
		}))
	if err != nil || len(samples) != 2 ||
		fmt.Sprintf("%q %q", samples[0].Fields,
			samples[1].Fields) != `map["n":"[1, 2]" "t":"a\né"] map["n":"-Infinity" "t":"NaN"]` {
		t.Errorf("got %v, %v", samples, err)
	}
}

func TestAFoldersDataIsToldFromWhatLiesBesideIt(t *testing.T) {
	for names, want := range map[string]string{
		"a.png metadata.jsonl":                         "a.png",
		"a.png b.png labels.jsonl":                     "a.png b.png",
		"0.parquet 1.parquet banner.png _SUCCESS":      "0.parquet 1.parquet",
		"0.parquet README.md figs/a.png figs/b.png":    "0.parquet",
		"0.tar 0.parquet 1.tar 1.parquet banner.png":   "0.tar 1.tar",
		"0.parquet 1.parquet code.tar __MACOSX/0.json": "0.parquet 1.parquet",
	} {
		files := map[string][]byte{}
		for name := range strings.FieldsSeq(names) {
			files[name] = map[string][]byte{
				"png": picture(1), "jsonl": []byte("{}"), "parquet": shardOf("parquet", 0, 9),
			}[extension(name)]
		}
		dataset, _ := Open(folder(t, files))
		var got []string
		for _, file := range dataset.Files() {
			got = append(got, filepath.Base(file.Name))
		}
		if strings.Join(got, " ") != want || len(dataset.Choices()) != 1 {
			t.Errorf("%s: got %v, and it says %q", names, got, dataset.Choices())
		}
	}
}

func TestAListingReportsItsProgressAndCanBeStopped(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	found := 0
	_, err := Opener{}.Open(WithListing(ctx, func(files int) { found = files; cancel() }),
		folder(t, map[string][]byte{"a.png": nil, "b/c.png": nil}))
	if !errors.Is(err, context.Canceled) || found != 2 {
		t.Errorf("%v after %d files", err, found)
	}
}

func TestJPEGComesOutInItsColours(t *testing.T) {
	var encoded bytes.Buffer
	red := image.NewRGBA(image.Rect(0, 0, 17, 9))
	copy(red.Pix, bytes.Repeat([]byte{200, 20, 20, 255}, 17*9))
	_ = jpeg.Encode(&encoded, red, nil)
	decoded, err := decodeImage(encoded.Bytes(), 0)
	if r, g, _, a := decoded.At(16, 8).RGBA(); err != nil || r>>8 < 190 || g>>8 > 30 || a>>8 != 255 {
		t.Errorf("%s: got %v, %v", JPEGDecoder, decoded.At(16, 8), err)
	}
	if _, err := decodeImage(encoded.Bytes()[:encoded.Len()-20], 0); err == nil {
		t.Errorf("%s decoded half a file", JPEGDecoder)
	}
}

func TestACorruptRecordIsNamedWithItsShardAndOffset(t *testing.T) {
	badHeader, badPage := shard("1.txt", "a", "2.txt", "b"), shardOf("parquet", 0, 5)
	badHeader[1030]++
	copy(badPage[4:], "rubbish rubbish rubbish")
	zipped := shardOf("jsonl.gz", 0, 1)
	for name, c := range map[string]struct {
		content []byte
		offset  int64
	}{
		"header.tar":     {badHeader, 1024},
		"image.tar":      {shard("1.txt", "a", "2.txt", "b", "2.jpg", "junk"), 1024},
		"twice.tar":      {shard("1.txt", "a", "2.txt", "b", "2.TXT", "c"), 1024},
		"cut.jpg":        {cutJPEG(), 0},
		"line.jsonl":     {[]byte("{}\n\n{\"a\": \n"), 4},
		"short.jsonl.gz": {zipped[:len(zipped)-4], int64(len(shardOf("jsonl", 0, 1)))},
		"page.parquet":   {badPage, 4},
		"text.parquet":   {[]byte("this is no table"), 0},
	} {
		path := filepath.Join(folder(t, map[string][]byte{name: c.content}), name)
		_, err := samplesIn(t, Options{Workers: 2}, path)
		if corrupt, ok := errors.AsType[*RecordError](err); !ok || corrupt.Shard != path || corrupt.Offset != c.offset {
			t.Errorf("%s: %v", name, err)
		}
		dataset, _ := Open(path,
			folder(t, map[string][]byte{"0.jsonl": shardOf("jsonl", 100, 105), "1.jsonl": shardOf("jsonl", 105, 110)}),
			path)
		got, _, err := texts(dataset, Options{Workers: 2, BatchSize: 1, BufferSize: 100, SkipDamaged: true}, -1)
		whole := slices.DeleteFunc(got, func(text string) bool { return !strings.HasPrefix(text, "10") })
		if damaged := dataset.Damaged(); err != nil || len(whole) != 10 || len(damaged) != 1 ||
			damaged[0].Shard != path {
			t.Errorf("%s, passed over: %d samples, %v, %v", name, len(whole), damaged, err)
		}
	}
}

func cutJPEG() []byte {
	var encoded bytes.Buffer
	_ = jpeg.Encode(&encoded, image.NewGray(image.Rect(0, 0, 200, 200)), nil)
	return encoded.Bytes()[:encoded.Len()-100]
}

func TestBraces(t *testing.T) {
	if got, _ := expandBraces("{a,b}/{08..10}-{x}"); !slices.Equal(got,
		strings.Fields("a/08-{x} a/09-{x} a/10-{x} b/08-{x} b/09-{x} b/10-{x}")) {
		t.Errorf("got %v", got)
	}
}

func FuzzShards(f *testing.F) {
	for i, kind := range kinds[:len(kinds)-1] { // the library of Parquet has its own
		f.Add(uint8(i), shardOf(kind, 0, 3))
	}
	f.Fuzz(func(t *testing.T, kind uint8, content []byte) {
		name := "a." + kinds[int(kind)%(len(kinds)-1)]
		_, err := samplesIn(t, Options{Workers: 1, BufferSize: 300}, folder(t, map[string][]byte{name: content}))
		if _, named := errors.AsType[*RecordError](err); err != nil && !named {
			t.Error(err)
		}
	})
}

func FuzzBraces(f *testing.F) {
	f.Add("s-{000..063}.{a,b}")
	f.Fuzz(func(t *testing.T, pattern string) {
		if names, err := expandBraces(pattern); err == nil && (len(names) == 0 || len(names) > MaxExpansions) {
			t.Errorf("%d names", len(names))
		}
	})
}

func TestTheQuickScalingMatchesTheLibrarys(t *testing.T) {
	from := image.NewRGBA(image.Rect(0, 0, 13, 5))
	for i := range from.Pix {
		from.Pix[i] = byte(i)
	}
	got, want := image.NewRGBA(image.Rect(0, 0, 8, 8)), image.NewRGBA(image.Rect(0, 0, 8, 8))
	pickPixels(got, from)
	if draw.NearestNeighbor.Scale(want, want.Rect, from, from.Rect, draw.Src, nil); !bytes.Equal(got.Pix, want.Pix) {
		t.Errorf("got %v, want %v", got.Pix, want.Pix)
	}
}

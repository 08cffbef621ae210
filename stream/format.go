package stream

import (
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

type container int

const (
	unknown container = iota
	loneImage
	tarShard
	jsonLines
	parquetShard
)

// A format follows from a file's name. compression is "", "gzip" or "zstd".
type format struct {
	container   container
	compression string
}

const shardTypes = "tar, parquet, jsonl; tar and jsonl also with .gz or .zst"

func formatOf(name string) format {
	var f format
	name = strings.ToLower(name)
	if strings.HasSuffix(name, ".tgz") {
		return format{tarShard, "gzip"}
	}
	for suffix, compression := range compressions {
		if inner, found := strings.CutSuffix(name, suffix); found && f.compression == "" {
			name, f.compression = inner, compression
		}
	}
	switch kind := extension(name); {
	case !strings.Contains(name, "."):
	case kind == "tar":
		f.container = tarShard
	case kind == "jsonl" || kind == "ndjson" || kind == "json" && f.compression != "":
		f.container = jsonLines
	case kind == "parquet" && f.compression == "":
		f.container = parquetShard
	case isImage(name) && f.compression == "":
		f.container = loneImage
	}
	return f
}

var compressions = map[string]string{".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}

func unknownFormat(name string) error {
	return fmt.Errorf("%s has no known format; the name of a shard must end in one of: %s", name, shardTypes)
}

// isHidden also catches the "._photo.jpg" files that macOS leaves in archives.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

// decompress returns a reader that starts no goroutine.
func (f format) decompress(source io.Reader) (io.Reader, error) {
	switch f.compression {
	case "gzip":
		return gzip.NewReader(source)
	case "zstd":
		return zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(2*MaxFieldBytes))
	}
	return source, nil
}

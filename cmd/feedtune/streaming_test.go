package main

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/task/serve"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/stream"
	"github.com/feedtune/feedtune/tuner"
)

const benchShards, benchSamples = 16, 1000

func BenchmarkStreaming(b *testing.B) {
	dir := filepath.Join(b.TempDir(), "shards")
	if output, err := exec.CommandContext(b.Context(), testenv.Python(b), testenv.Path("examples/make_shards.py"), dir,
		fmt.Sprint("--shards=", benchShards), fmt.Sprint("--samples=", benchSamples)).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	b.Setenv("HF_HUB_OFFLINE", "1")
	b.Setenv("HF_HOME", b.TempDir())
	address := func(options serve.Options, format string) string {
		handler, err := serve.New(dir, options)
		if err != nil {
			b.Fatal(err)
		}
		server := httptest.NewServer(handler)
		b.Cleanup(server.Close)
		return fmt.Sprintf("%s/train-{000..%03d}.%s", server.URL, benchShards-1, format)
	}
	tuned := func(b *testing.B, arguments ...string) float64 {
		var study tuner.Study
		feedtune(b, &study, append([]string{"tune", "--budget=30s"}, arguments...)...)
		b.Logf("%s: %.0f samples/s with %s", arguments[:2], study.Best.Rate, study.Best.Config)
		return study.Best.Rate
	}
	against := func(format string, decode bool, libraries ...string) {
		b.Run(fmt.Sprintf("%s/decode=%v/jpeg=%s", format, decode, stream.JPEGDecoder), func(b *testing.B) {
			shards, decoding := address(serve.Options{}, format), fmt.Sprint("--param=decode=", decode)
			for b.Loop() {
				ours := tuned(b, shards, decoding)
				b.ReportMetric(ours, "samples/s")
				for _, library := range libraries {
					b.ReportMetric(ours/tuned(b, "testdata/libraries.py:make", "--param=library="+library, "--param=shards="+shards, decoding), "x-"+library)
				}
			}
		})
	}
	against("tar", false, "webdataset", "datasets")
	against("parquet", false, "datasets")
	against("tar", true, "webdataset", "datasets")

	b.Run("throttled", func(b *testing.B) {
		const link = 50e6
		shard, _ := os.Stat(filepath.Join(dir, "train-000.tar"))
		for b.Loop() {
			rate := tuned(b, address(serve.Options{BytesPerSecond: link, Latency: 30 * time.Millisecond}, "tar"), "--param=decode=false")
			b.ReportMetric(100*rate*float64(shard.Size())/benchSamples/link, "%of-link")
		}
	})
}

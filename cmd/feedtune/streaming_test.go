package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/serve"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/objectives/builtin"
	"github.com/feedtune/feedtune/stream"
)

const benchShards, benchSamples = 16, 1000

// The long run is a bare pass of the answer, and "possible" leaves the latency and the failures out.
func BenchmarkAStoreThatLimitsEachConnection(b *testing.B) {
	const shards, samples, sampleBytes, connection = 64, 1780, 8 << 10, 4e6
	dir := b.TempDir()
	var shard bytes.Buffer
	archive := tar.NewWriter(&shard)
	for i := range samples {
		_ = archive.WriteHeader(&tar.Header{Name: fmt.Sprint(i, ".bin"), Size: sampleBytes})
		_, _ = archive.Write(make([]byte, sampleBytes))
	}
	err := errors.Join(archive.Close(), os.WriteFile(dir+"/0.tar", shard.Bytes(), 0o600))
	for i := 1; i < shards; i++ {
		err = errors.Join(err, os.Link(dir+"/0.tar", fmt.Sprintf("%s/%d.tar", dir, i)))
	}
	handler, served := serve.New(dir,
		serve.Options{Latency: 30 * time.Millisecond, ConnectionBytesPerSecond: connection, ErrorRate: 1.0 / 30})
	if err != nil || served != nil {
		b.Fatal(err, served)
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	address := fmt.Sprintf("%s/{0..%d}.tar", server.URL, shards-1)
	for b.Loop() {
		var study studies.Study
		feedtune(b, &study, "tune", "--workers=1..32", address)
		dataset, err := stream.Open(slices.Repeat([]string{address}, 4)...)
		if err != nil {
			b.Fatal(err)
		}
		delivered, began := 0, time.Now()
		for batch, err := range dataset.Batches(b.Context(), builtin.OptionsOf(study.Best.Config, 1)) {
			if delivered += len(batch); err != nil {
				b.Fatal(err)
			}
		}
		rate, possible := float64(delivered)/time.Since(began).Seconds(), 32*connection*samples/float64(shard.Len())
		b.Logf("%s after %.0f s: %.0f samples/s, %.0f in a long run, %.0f possible", study.Best.Config, study.Seconds,
			study.Best.Rate, rate, possible)
		b.ReportMetric(100*rate/possible, "%of-connections")
		b.ReportMetric(study.Best.Rate/rate, "reported/long-run")
	}
}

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
		var study studies.Study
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
					b.ReportMetric(ours/tuned(b, "testdata/libraries.py:make", "--param=library="+library,
						"--param=shards="+shards, decoding), "x-"+library)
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
			rate := tuned(b, address(serve.Options{BytesPerSecond: link, Latency: 30 * time.Millisecond}, "tar"),
				"--param=decode=false")
			b.ReportMetric(100*rate*float64(shard.Size())/benchSamples/link, "%of-link")
		}
	})
}

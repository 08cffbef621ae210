package builtin

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/jpeg"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A Workload is a kind of data, with the appetite of an accelerator that trains on it.
type Workload struct {
	Name string
	// An accelerator takes StepSamples samples of SampleBytes in each Step.
	SampleBytes, StepSamples int
	Step                     time.Duration
	// BatchSize is the loader's, which is small enough for a short probe to see many.
	BatchSize int
	// field is the type of a sample: "jpg" and "bin" go into tar shards, and "" into lines of JSON.
	field string
}

// Workloads returns the standard set. The sizes and steps are those that MLPerf
// Storage gives for ResNet-50, CosmoFlow and 3D U-Net on an H100, and DLIO for BERT.
func Workloads() []Workload {
	return []Workload{
		{"small-images", 115_000, 400, 224 * time.Millisecond, 16, "jpg"},
		{"large-images", 2_830_000, 1, 3500 * time.Microsecond, 1, "jpg"},
		{"text", 2_500, 48, 968 * time.Millisecond, 256, ""},
		{"volumes", 146_600_000, 7, 323 * time.Millisecond, 1, "bin"},
	}
}

// WorkloadNames lists the names of Workloads.
func WorkloadNames() (names []string) {
	for _, w := range Workloads() {
		names = append(names, w.Name)
	}
	return names
}

// WorkloadNamed returns one of Workloads.
func WorkloadNamed(name string) (Workload, bool) {
	if i := slices.Index(WorkloadNames(), name); i >= 0 {
		return Workloads()[i], true
	}
	return Workload{}, false
}

// Accelerators returns how many a rate keeps 90% busy.
func (w Workload) Accelerators(samplesPerSecond float64) float64 {
	return samplesPerSecond / (0.9 * float64(w.StepSamples) / w.Step.Seconds())
}

const workloadShardBytes = 16 << 20

// Generate writes about that many bytes into dir, at least one shard, and returns the paths to Open.
func (w Workload) Generate(ctx context.Context, dir string, bytes int64) ([]string, error) {
	const listings = 100 // so that no probe meets the end of an epoch
	perShard := max(1, workloadShardBytes/w.SampleBytes)
	sample := w.sampler(rand.NewChaCha8([32]byte{}))
	var shards []string
	for i := range max(1, bytes/int64(perShard*w.SampleBytes)) {
		name := filepath.Join(dir, fmt.Sprintf("%s-%05d.tar", w.Name, i))
		if w.field == "" {
			name = name[:len(name)-len("tar")] + "jsonl"
		}
		if err := errors.Join(ctx.Err(), w.writeShard(name, perShard, sample)); err != nil {
			return nil, err
		}
		shards = append(shards, name)
	}
	return slices.Repeat(shards, listings), nil
}

func (w Workload) writeShard(name string, samples int, sample func() []byte) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	var out io.Writer = buffered
	archive := tar.NewWriter(buffered)
	for i := 0; i < samples && err == nil; i++ {
		data := sample()
		if w.field != "" {
			out, err =
				archive,
				archive.WriteHeader(&tar.Header{
					Name: fmt.Sprintf("%04d.%s", i, w.field), Size: int64(len(data)), Mode: 0o644,
				})
		}
		if err == nil {
			_, err = out.Write(data)
		}
	}
	if w.field != "" {
		err = errors.Join(err, archive.Close())
	}
	// Unsynced, its write-back would slow the probes.
	return errors.Join(err, buffered.Flush(), file.Sync(), file.Close())
}

// sampler returns a function whose result is valid until its next call.
func (w Workload) sampler(source *rand.ChaCha8) func() []byte {
	random, data := rand.New(source), make([]byte, w.SampleBytes)
	switch w.field {
	case "jpg":
		pictures := [][]byte{
			pictureOfSize(random, w.SampleBytes), pictureOfSize(random, w.SampleBytes),
			pictureOfSize(random, w.SampleBytes),
		}
		return func() []byte { return pictures[random.IntN(len(pictures))] }
	case "bin":
		return func() []byte {
			_, _ = source.Read(data)
			return data
		}
	}
	const opening, closing, letters = `{"text": "`, "\"}\n", "etaoinshrdlu mcw"
	return func() []byte {
		_, _ = source.Read(data)
		for i, b := range data {
			data[i] = letters[b%16]
		}
		copy(data, opening)
		copy(data[len(data)-len(closing):], closing)
		return data
	}
}

// pictureOfSize returns a JPEG of about that many bytes.
func pictureOfSize(random *rand.Rand, size int) []byte {
	var encoded bytes.Buffer
	side := generatedSide
	for range 2 {
		encoded.Reset()
		_ = jpeg.Encode(&encoded, noisyGradient(random, side), &jpeg.Options{Quality: 95}) // a buffer takes everything
		side = int(float64(side) * math.Sqrt(float64(size)/float64(encoded.Len())))
	}
	return encoded.Bytes()
}

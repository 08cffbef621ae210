// Package builtin probes the loader of package stream.
package builtin

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/stream"
)

// side is the size to which images are scaled, as for an ImageNet model.
const side = 224

// SampleBytes is the memory that one decoded image takes.
const SampleBytes = side * side * 4

// The knobs that the loader has besides the standard ones. A Config may leave them out.
const (
	ShuffleBuffer = "shuffle_buffer"
	Decode        = "decode"
)

// Defaults returns the baseline for local files: one worker, and the defaults of package stream.
func Defaults() probe.Config {
	return probe.Config{
		probe.Workers:    1,
		probe.Prefetch:   stream.DefaultPrefetch,
		probe.BatchSize:  stream.DefaultBatchSize,
		probe.BufferSize: stream.DefaultBufferSize,
	}
}

// An Objective is the built-in loader on one dataset.
type Objective struct {
	dataset *stream.Dataset
	// largestRemote is the size of the largest remote file: 0 if there is none, and -1 if none is known.
	largestRemote     int64
	hasLocal, isApart bool
	// listing is the traffic of Open, which the first probe reports.
	listing probe.Traffic
}

// Open is OpenContext without a way to cancel.
func Open(sources ...string) (*Objective, error) {
	return OpenContext(context.Background(), sources...)
}

// OpenContext lists the files of the given sources, as stream.Open does.
func OpenContext(ctx context.Context, sources ...string) (*Objective, error) {
	return OpenWith(ctx, stream.Opener{}, sources...)
}

// OpenWith is OpenContext with settings for remote files.
func OpenWith(ctx context.Context, opener stream.Opener, sources ...string) (*Objective, error) {
	o := &Objective{}
	var err error
	if o.dataset, err = opener.Open(stream.WithObserver(ctx, listingObserver{&o.listing}), sources...); err != nil {
		return nil, err
	}
	for _, file := range o.dataset.Files() {
		if o.hasLocal = o.hasLocal ||
			!file.Remote; file.Remote && (o.largestRemote == 0 || file.Bytes > o.largestRemote) {
			o.largestRemote = file.Bytes
		}
	}
	return o, nil
}

// Dataset returns what the loader reads.
func (o *Objective) Dataset() *stream.Dataset { return o.dataset }

// IsRemote reports whether any file is on a server.
func (o *Objective) IsRemote() bool { return o.largestRemote != 0 }

// Versions implements tuner.Versioned.
func (o *Objective) Versions() map[string]string {
	versions := map[string]string{"go": runtime.Version(), "jpeg": stream.JPEGDecoder, "revision": o.dataset.Revision()}
	maps.DeleteFunc(versions, func(_, version string) bool { return version == "" })
	return versions
}

// OptionsOf returns the loader's settings under a configuration.
func OptionsOf(config probe.Config, seed uint64) stream.Options {
	return stream.Options{
		Workers:       config.Int(probe.Workers),
		Prefetch:      config.Int(probe.Prefetch),
		BatchSize:     config.Int(probe.BatchSize),
		BufferSize:    config.Int(probe.BufferSize),
		ShuffleBuffer: config.Int(ShuffleBuffer),
		Undecoded:     config[Decode] == false,
		Side:          side,
		Seed:          seed,
		SkipDamaged:   true,
	}
}

// Abilities implements probe.Diagnosable.
func (*Objective) Abilities() probe.Abilities { return probe.Abilities{Profile: true} }

// Run implements probe.Objective.
func (o *Objective) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	defer o.dataset.Close() // the next probe must pay for its connections too
	recorder.Traffic(o.listing)
	o.listing = probe.Traffic{}
	seed, observer := request.Seed, &probeObserver{recorder: recorder}
	var samples, stored int
	if request.Profile {
		times := new(stream.Times)
		ctx = stream.WithTimes(ctx, times)
		defer func() {
			recorder.Profile(probe.Profile{Seconds: map[string]float64{
				probe.Reading:      float64(times.Reading.Load()) / 1e9,
				probe.Decoding:     float64(times.Decoding.Load()) / 1e9,
				probe.Transforming: float64(times.Scaling.Load()) / 1e9,
			}})
		}()
	}
	err := probe.Pipeline(func(ctx context.Context, config probe.Config) iter.Seq2[int, error] {
		seed++
		options := OptionsOf(config, seed)
		return func(yield func(int, error) bool) {
			for batch, err := range o.batches(stream.WithObserver(ctx, observer), options) {
				if err == nil && samples == 0 {
					o.describe(batch, options, recorder)
				}
				for _, sample := range batch {
					samples, stored = samples+1, stored+sample.StoredBytes
				}
				if !o.hasLocal {
					recorder.Supply(observer.bytesPerSecond() * float64(samples) / float64(max(1, stored)))
				}
				if batch.Release(); !yield(len(batch), err) {
					return
				}
			}
		}
	}).Run(ctx, request, recorder)
	if damaged := o.dataset.Damaged(); len(damaged) > 0 {
		if err == nil && samples == 0 {
			return damaged[0]
		}
		recorder.Warn(probe.Warning{Code: DamagedFiles, Message: Damage(damaged)})
	}
	return err
}

// DamagedFiles is the code of the warning that names them.
const DamagedFiles = "damaged_files"

// Damage counts the damaged files, and names the first few.
func Damage(damaged []*stream.RecordError) string {
	const named = 3
	var faults []string
	for _, fault := range damaged[:min(named, len(damaged))] {
		faults = append(faults, fmt.Sprintf("%s (at offset %d: %v)", fault.Shard, fault.Offset, fault.Err))
	}
	return fmt.Sprintf("damage was passed over in %s: %s; replace or remove what is damaged",
		english.Plural(len(damaged), "file", ""), strings.Join(faults, ", "))
}

// describe reports what only the first batch can tell.
func (o *Objective) describe(batch stream.Batch, options stream.Options, recorder *probe.Recorder) {
	var stored, held int64
	for _, sample := range batch {
		stored, held = stored+int64(sample.StoredBytes), held+int64(len(sample.Images))*SampleBytes
		for _, field := range sample.Fields {
			held += int64(len(field))
		}
	}
	read := int64(options.BufferSize)
	if o.largestRemote > 0 {
		read = min(read, o.largestRemote)
	}
	loader := probe.Loader{FillSamples: options.ShuffleBuffer}
	if o.IsRemote() {
		loader.RoundBatches = int(int64(max(1, options.Workers)) * read / max(1, stored))
	}
	recorder.Loader(loader)
	recorder.Payload(probe.Payload{PrivateBytes: held + 2*read})
}

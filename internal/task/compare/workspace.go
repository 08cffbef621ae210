package compare

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/task/compare/dataset"
	"github.com/feedtune/feedtune/python"
)

// A Workspace is the cache of one dataset: its samples, each library's copy, and the factories that read them.
// It must be closed.
type Workspace struct {
	Dataset    *dataset.Dataset
	Conditions Conditions
	BatchSize  int
	Say        func(format string, arguments ...any)
	// Output, if set, gets what the conversions print.
	Output io.Writer

	dir         string
	labels      []int
	sampleBytes int64
	lock        *os.File
	// remote is the address of dir on a server, or "".
	remote  string
	closers []func()
}

// Open checks all that it can, and writes no sample yet. With "", root is in the user's cache.
func (w *Workspace) Open(ctx context.Context, root string, libraries []*Library) (err error) {
	if w.Conditions.Has(Filter) {
		if w.labels, err = w.Dataset.Labels(w.Conditions.Classes); err != nil {
			return err
		}
	}
	if w.sampleBytes, err = w.Dataset.SampleBytes(); err != nil {
		return err
	}
	root, _ = filepath.Abs(cmp.Or(root, cacheDir()))
	w.dir = filepath.Join(root, "feedtune-"+notInAName.ReplaceAllString(w.Dataset.Name, "_")+"-"+w.Dataset.Key)
	if err := cmp.Or(os.MkdirAll(root, 0o750), host.CheckRoom(root, w.bytesToWrite(libraries))); err != nil {
		return fmt.Errorf("cannot keep a copy of the data for each library: %w; name another place with --data-dir, "+
			"or take fewer --samples or --libraries", err)
	}
	if err := os.MkdirAll(w.dir, 0o750); err != nil {
		return fmt.Errorf("%w; name another place with --data-dir", err)
	}
	if w.lock, err = os.Create(filepath.Join(w.dir, ".lock")); err != nil {
		return fmt.Errorf("%w; name another place with --data-dir", err)
	}
	if errors.Is(syscall.Flock(int(w.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return fmt.Errorf("another comparison is using %s; wait for it", w.dir)
	}
	return w.connect(ctx)
}

func cacheDir() string {
	cache, _ := os.UserCacheDir()
	return filepath.Join(cmp.Or(cache, os.TempDir()), "feedtune")
}

// Close ends its server.
func (w *Workspace) Close() {
	for _, closer := range w.closers {
		closer()
	}
	_ = w.lock.Close()
}

func (w *Workspace) bytesToWrite(libraries []*Library) (total int64) {
	const block = 4096 // what a file or a tar member wastes, at most
	each := int64(w.Dataset.Len()) * (w.sampleBytes + block)
	if !dataset.IsWritten(w.samplesDir()) {
		total = max(0, each-sizeOf(w.samplesDir()))
	}
	for _, l := range libraries {
		if _, done := w.converted(l); !done && l.writes() {
			total += each
		}
	}
	return total
}

func sizeOf(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

func (w *Workspace) samplesDir() string { return filepath.Join(w.dir, "samples") }

// shardSamples gives 64 shards, so that many workers have one, unless those would be over 64 MB.
func (w *Workspace) shardSamples() int {
	return int(max(1, min(int64(w.Dataset.Len()+63)/64, 64<<20/w.sampleBytes)))
}

// EpochSamples returns how many samples pass the filter.
func (w *Workspace) EpochSamples() int { return w.Dataset.Count(w.labels) }

func (w *Workspace) side() int { return cmp.Or(w.Conditions.Side, w.Dataset.Side) }

func (w *Workspace) String() string {
	return fmt.Sprintf("%s, %d samples scaled to %d x %[3]d; %s", w.Dataset.Name, w.Dataset.Len(), w.side(),
		w.Conditions)
}

// setup is what factory.py and convert.py read.
func (w *Workspace) setup(l *Library, location string) string {
	self, _ := os.Executable() // only the built-in loader's adapter needs it, and says so if it fails
	modelClasses := 0
	if w.Conditions.Has(Model) {
		modelClasses = len(w.Dataset.Classes)
	}
	text, _ := json.Marshal(map[string]any{"library": l.Name, "beside": l.beside, "model_classes": modelClasses,
		"data": map[string]any{
			"location": location, "samples": w.samplesDir(), "shard_samples": w.shardSamples(), "side": w.side(),
			"classes": w.labels, "batch_size": w.BatchSize, "feedtune": self,
		}})
	return string(text)
}

// codeOf returns the shared package with one adapter, by file name, and their digest.
func codeOf(l *Library) (files map[string][]byte, digest string) {
	files = map[string][]byte{"adapters/__init__.py": nil, "adapters/" + l.Name + ".py": l.code}
	shared, _ := fs.Glob(python.Compare, "feedtune_compare/*.py")
	for _, name := range shared {
		files[filepath.Base(name)], _ = python.Compare.ReadFile(name)
	}
	return files, fmt.Sprintf("%.4x", sha256.Sum256(fmt.Append(nil, files)))
}

// writeCode returns the folder from which the package can be imported.
func (w *Workspace) writeCode(l *Library) (string, error) {
	files, digest := codeOf(l)
	dir := filepath.Join(w.dir, ".code", l.Name+"-"+digest)
	err := os.MkdirAll(filepath.Join(dir, "feedtune_compare", "adapters"), 0o750)
	for name, text := range files {
		err = cmp.Or(err, textfile.Write(filepath.Join(dir, "feedtune_compare", name), text))
	}
	return dir, err
}

// Factory writes an ordinary factory for a library that has been converted, and returns it as a target.
func (w *Workspace) Factory(ctx context.Context, l *Library) (string, error) {
	location, err := w.publish(ctx, w.DataDir(l))
	if err != nil {
		return "", err
	}
	dir, err := w.writeCode(l)
	literal, _ := json.Marshal(w.setup(l, location)) // a JSON string is a Python one
	text := fmt.Sprintf("import json\n\nfrom feedtune_compare.factory import factory_of\n\nmake_loader = "+
		"factory_of(json.loads(%s))\n", literal)
	// Other conditions make another target. The server's port does not.
	path := filepath.Join(dir,
		fmt.Sprintf("%s_%.4x.py", l.Name, sha256.Sum256([]byte(w.setup(l, w.Conditions.Bucket)+w.String()))))
	return path + ":make_loader", cmp.Or(err, textfile.Write(path, []byte(text)))
}

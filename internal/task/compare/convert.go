package compare

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/task/compare/dataset"
	"github.com/feedtune/feedtune/python"
)

// A Conversion is what a library's own copy of the samples cost. It is zero for one that reads them as they are.
type Conversion struct {
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"bytes"`
	// Cached says that an earlier comparison made it.
	Cached bool `json:"cached"`
}

// progressOf returns a function that says how far a task is, at its start and then every few seconds.
func (w *Workspace) progressOf(task string, total int) func(done int) {
	var said time.Time
	return func(done int) {
		if time.Since(said) > 5*time.Second {
			w.Say("%s: %d of %d", task, done, total)
			said = time.Now()
		}
	}
}

// WriteSamples comes before any Convert.
func (w *Workspace) WriteSamples(ctx context.Context) error {
	if dataset.IsWritten(w.samplesDir()) {
		return nil
	}
	return w.Dataset.Write(ctx, w.samplesDir(), w.progressOf("Writing the samples to "+w.dir, w.Dataset.Len()))
}

// copyDir changes with the adapter, and with the code that it writes with.
func (w *Workspace) copyDir(l *Library) string {
	source, _ := python.Compare.ReadFile("feedtune_compare/source.py")
	return filepath.Join(w.dir, fmt.Sprintf("%s-%.4x", l.Name, sha256.Sum256(append(source, l.code...))))
}

// DataDir returns the folder that a library reads.
func (w *Workspace) DataDir(l *Library) string {
	if l.writes() {
		return w.copyDir(l)
	}
	return w.samplesDir()
}

// converted reads the record that is written once a copy is whole.
func (w *Workspace) converted(l *Library) (c Conversion, done bool) {
	text, err := os.ReadFile(w.copyDir(l) + ".json")
	_, missing := os.Stat(w.DataDir(l))
	done = errors.Join(err, missing, json.Unmarshal(text, &c)) == nil
	c.Cached = true
	return c, done
}

// Convert writes a library's copy unless it has one. A copy that was interrupted is begun again.
func (w *Workspace) Convert(ctx context.Context, l *Library) (Conversion, error) {
	if c, done := w.converted(l); done {
		return c, nil
	}
	dir := w.copyDir(l)
	_ = os.Remove(dir + ".json") // of a copy that was deleted
	if err := os.RemoveAll(dir); err != nil {
		return Conversion{}, err
	}
	if l.writes() {
		if err := os.Mkdir(dir, 0o750); err != nil {
			return Conversion{}, err
		}
	}
	took, err := w.runConverter(ctx, l, dir)
	if err != nil {
		_ = os.RemoveAll(dir) // the next try removes what this cannot
		return Conversion{}, err
	}
	syscall.Sync() // or its write-back would slow the first probes
	c := Conversion{Seconds: took.Seconds(), Bytes: sizeOf(dir)}
	record, _ := json.Marshal(c) // of plain values
	return c, textfile.Write(dir+".json", record)
}

// converterPatience is how long a conversion may go without a line.
const converterPatience = 10 * time.Minute

// runConverter returns the time of the writing, without the imports.
func (w *Workspace) runConverter(ctx context.Context, l *Library, dir string) (took time.Duration, err error) {
	code, err := w.writeCode(l)
	if err != nil {
		return 0, err
	}
	scratch, err := child.NewScratch()
	if err != nil {
		return 0, err
	}
	defer scratch.Close()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), l.Python, "-m", "feedtune_compare.convert", w.setup(l, ""),
		dir)
	cmd.Dir = code
	progress, silence := w.progressOf("Converting for "+l.Name, w.Dataset.Len()), time.NewTimer(converterPatience)
	var began time.Time
	process, err := child.Start(cmd, child.Options{Scratch: scratch, Echo: w.Output, OnLine: func(line string) {
		silence.Reset(converterPatience)
		switch word, number, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "feedtune-writing":
			began = time.Now()
		case "feedtune-written":
			took = time.Since(began)
		case "feedtune-progress":
			done, _ := strconv.Atoi(number)
			progress(done)
		}
	}})
	if err != nil {
		return 0, err
	}
	defer process.Kill()
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-silence.C:
		return 0, fmt.Errorf("its conversion stood still for %s; --verbose shows what it prints", converterPatience)
	case <-process.Exited():
	}
	if !process.State().Success() {
		lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(process.Output()), "\n"), func(line string) bool {
			return strings.HasPrefix(line, "feedtune-")
		})
		last := strings.Join(lines[max(0, len(lines)-1):], "")
		return 0, fmt.Errorf("cannot write and read its data: %s\n%s", cmp.Or(last, process.State().String()),
			strings.Join(lines, "\n"))
	}
	return took, nil
}
